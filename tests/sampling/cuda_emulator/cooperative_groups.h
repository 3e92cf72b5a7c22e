// Stands in for CUDA's header. emulator.cpp defines what kernel.cu uses.

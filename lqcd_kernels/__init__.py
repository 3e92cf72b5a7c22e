from .sampling import contrast, sample

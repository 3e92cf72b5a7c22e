"""The paper's study: benchmarks, leading queries, methods, metrics and the report. Its interface is `lqcd eval`."""

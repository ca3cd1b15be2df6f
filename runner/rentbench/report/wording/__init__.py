"""The figures of the analysis as amounts and sentences."""

"""LLVM IR as the back end reads it: types, text, and what can be learnt before lowering."""

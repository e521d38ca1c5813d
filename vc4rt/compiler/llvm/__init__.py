"""The one model of LLVM IR, which the front end edits and the back end reads."""

//! CEL expressions, compiled to closures.

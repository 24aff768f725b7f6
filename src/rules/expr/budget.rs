//! The limits on one evaluation.

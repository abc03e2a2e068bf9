//! Protobuf support for the rest of the translator.
//!
//! [`encode`] encodes messages deterministically, [`constraints`] validates the encoded bytes
//! before they are sent, and [`json`] decodes them again for people to read.

pub(crate) mod constraints;
pub(crate) mod encode;
pub(crate) mod json;

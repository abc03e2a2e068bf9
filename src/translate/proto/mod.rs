//! Protobuf encoding and validation.

pub(crate) mod constraints;
pub(crate) mod encode;
pub(crate) mod json;

//! What is kept between two translations.

pub(crate) mod port;
pub(crate) mod route_tables;
pub(crate) mod snapshot_builder;

//! A limit on the size of a request's body.

use crate::{
    ir::{BodyLimit, Feature},
    resource::field::{Quantity, require},
};

pub(in crate::transform) fn resolve(Quantity(text): &Quantity) -> Result<Feature, String> {
    let bytes = Quantity::amount(text).unwrap_or_default();
    // `10m` is a hundredth of a byte, and `0` may have been meant as no limit.
    require(bytes >= 1.0 && !text.ends_with('m'), || {
        format!("{text} is not a size of at least one byte, such as 4096, 64Ki or 10M")
    })?;
    Ok(BodyLimit(bytes as u64).into())
}

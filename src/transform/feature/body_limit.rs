//! Builds the [`BodyLimit`] feature from a Kubernetes quantity.

use crate::{
    ir::{BodyLimit, Feature},
    resource::field::{Quantity, require},
};

pub(in crate::transform) fn resolve(Quantity(text): &Quantity) -> Result<Feature, String> {
    let bytes = Quantity::amount(text).unwrap_or_default();
    // Reject likely mistakes: `10m` is a hundredth of a byte, and `0` may have meant "no limit".
    require(bytes >= 1.0 && !text.ends_with('m'), || {
        format!("{text} is not a size of at least one byte, such as 4096, 64Ki or 10M")
    })?;
    Ok(BodyLimit(bytes as u64).into())
}

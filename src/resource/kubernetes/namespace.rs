//! The [`Namespace`] kind, and the [`LabelSelector`] that picks namespaces or policy targets.
//!
//! Selectors are decoded here, so that a misspelt field is an error and does not select
//! everything. `kube` evaluates them.

use std::collections::BTreeMap;

use kube::core::{Expression, Selector, SelectorExt};
use serde::Deserialize;

use crate::resource::{
    Descriptor, Kind, Resource,
    field::{checked, foreign, require_set_exactly_when},
};

foreign!(Namespace {} ignoring finalizers);

impl Resource for Namespace {
    const KIND: Kind = Kind::new("", "Namespace");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("namespaces").with_kept_fields(&[]);
    const NAMESPACED: bool = false;
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "SelectorFields")]
pub(crate) struct LabelSelector(Selector);

impl LabelSelector {
    /// If a label occurs twice in `labels`, the later value counts.
    pub fn matches<'a>(&self, labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> bool {
        self.0.matches(&labels.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SelectorFields {
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    #[serde(default)]
    match_expressions: Vec<Requirement>,
}

impl From<SelectorFields> for LabelSelector {
    fn from(fields: SelectorFields) -> Self {
        let labels = fields.match_labels.into_iter().map(|(key, it)| Expression::Equal(key, it));
        Self(labels.chain(fields.match_expressions.into_iter().map(Expression::from)).collect())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default)]
    values: Vec<String>,
}
checked!(Requirement);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Requirement {
    fn check(&self) -> Result<(), String> {
        let compares = matches!(self.operator, Operator::In | Operator::NotIn);
        require_set_exactly_when(
            "values",
            !self.values.is_empty(),
            compares,
            "operator is In or NotIn",
        )
    }
}

impl From<Requirement> for Expression {
    fn from(Requirement { key, operator, values }: Requirement) -> Self {
        match operator {
            Operator::In => Self::In(key, values.into_iter().collect()),
            Operator::NotIn => Self::NotIn(key, values.into_iter().collect()),
            Operator::Exists => Self::Exists(key),
            Operator::DoesNotExist => Self::DoesNotExist(key),
        }
    }
}

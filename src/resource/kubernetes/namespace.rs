//! Namespaces, and the selectors that pick them by label.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::resource::{
    Descriptor, Kind, Name, Resource,
    field::{checked, foreign, set_when},
};

foreign!(Namespace {} beside finalizers);

impl Resource for Namespace {
    const KIND: Kind = Kind::new("", "Namespace");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: Descriptor = Descriptor::referenced("namespaces").keeping(&[]);
    const NAMESPACED: bool = false;
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct LabelSelector {
    #[serde(default)]
    match_labels: BTreeMap<Name, Name>,
    #[serde(default)]
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a Name>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|needed| needed.holds(label(&needed.key)))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(remote = "Self", deny_unknown_fields)]
pub(crate) struct Requirement {
    key: Name,
    operator: Operator,
    #[serde(default)]
    values: Vec<Name>,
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
        set_when("values", !self.values.is_empty(), compares, "operator is In or NotIn")
    }

    fn holds(&self, value: Option<&Name>) -> bool {
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }
}

//! What a policy of any kind is meant for, whether or not it is valid.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Catalog, Entry, Key, Kind, Name, Resource, best_effort,
    best_effort::{as_list, field, is_near},
    chancery,
    field::*,
    gateway_api,
    gateway_api::Namespaces,
    kubernetes::LabelSelector,
    observed,
};

/// Picks the objects of one kind in the policy's namespace by their labels.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TargetSelector {
    /// The default is `gateway.networking.k8s.io`, and for a Service the core group.
    #[serde(rename = "group")]
    _group: Option<Group>,
    #[serde(rename = "kind")]
    _kind: KindName,
    /// An object must have all of these.
    #[serde(default, rename = "matchLabels")]
    _match_labels: std::collections::BTreeMap<LabelKey, LabelValue>,
    /// And meet all of these.
    #[serde(default, rename = "matchExpressions")]
    _match_expressions: List<super::kubernetes::Requirement, 0, 16>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Targets {
    pub all: Vec<Target>,
    /// The names of the policy's other fields.
    pub fields: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// Both as they were written. The kind is empty if it was not.
    pub group: Name,
    pub kind: Name,
    pub objects: Objects,
    pub section: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Objects {
    Named(Name),
    Selected(LabelSelector, Namespaces),
    /// It may be any of the policy's namespace.
    Unreadable,
}

/// Policies are filed under the names of their targets, without the kinds and the capitals, which
/// may be wrong.
const FILING: Kind = Kind::new(chancery::GROUP, "PolicyTarget");

impl Targets {
    /// `needs_one` says that a policy with none has lost its targets to a mistake.
    pub fn read(spec: &Value, needs_one: bool) -> Self {
        let mut this = Self::default();
        for (name, value) in spec.as_object().into_iter().flatten() {
            let lower = name.to_lowercase();
            let are_selectors = lower.starts_with("targetsel") || is_near(name, "targetSelectors");
            match are_selectors || lower.starts_with("target") || is_near(name, "targetRefs") {
                true => {
                    this.all.extend(as_list(value).iter().map(|it| Target::read(it, are_selectors)))
                }
                false => this.fields.push(name.clone()),
            }
        }
        if needs_one && this.all.is_empty() {
            this.all.push(Target::read(&Value::Null, false));
        }
        this
    }

    /// The `spec` of an invalid policy, with the targets that are indented too far or written as a
    /// route's parents.
    pub(super) fn gathered(mut spec: Value) -> Value {
        let names = ["targetRefs", "targetSelectors", "parentRefs"];
        let found = best_effort::nested(&spec, &|name| names.iter().any(|it| is_near(name, it)));
        if let Some(fields) = spec.as_object_mut() {
            for (name, targets) in found {
                let name = if is_near(&name, "parentRefs") { "targetRefs".into() } else { name };
                fields.entry(name).or_insert(targets);
            }
        }
        spec
    }

    /// The keys under which a policy of `namespace` with these targets is filed.
    pub fn filings<'t>(&'t self, namespace: &'t Name) -> impl Iterator<Item = Key> + 't {
        self.all.iter().map(|target| match &target.objects {
            Objects::Named(name) => Key::new(FILING, namespace, &lower(name)),
            Objects::Selected(_, Namespaces::Same) | Objects::Unreadable => {
                Self::selecting_in(namespace)
            }
            Objects::Selected(..) => Self::selecting_in(&Name::default()),
        })
    }

    /// Where the policies that may name `object` are filed.
    pub fn naming(object: &Key) -> Key {
        Key::new(FILING, &object.namespace, &lower(&object.name))
    }

    /// Where those are that may select objects of `namespace`; with an empty one, of any.
    pub fn selecting_in(namespace: &Name) -> Key {
        Key::new(FILING, namespace, &Name::default())
    }
}

impl Target {
    fn read(written: &Value, is_selector: bool) -> Self {
        let text = |name| match field(written, name) {
            Value::Number(number) => Some(Name::from(number.to_string())),
            other => other.as_str().map(Name::from),
        };
        let kind = text("kind").unwrap_or_default();
        let usual_group = if &*kind == "Service" { "" } else { gateway_api::GROUP };
        let objects = match text("name").or(written.as_str().map(Name::from)) {
            Some(name) => Objects::Named(name),
            None if is_selector => selected(written).unwrap_or(Objects::Unreadable),
            None => Objects::Unreadable,
        };
        Self {
            group: text("group").unwrap_or(usual_group.into()),
            kind,
            objects,
            section: text("sectionName"),
        }
    }

    pub fn is_of(&self, kind: Kind) -> bool {
        kind.is(&self.group, &self.kind)
    }

    /// Whether this target of `policy` is or may have been meant to be `object`. Of a selector, it
    /// does not ask which namespaces it may reach.
    pub fn picks(&self, policy: &Key, object: &Entry, catalog: &Catalog) -> bool {
        let key = &object.key;
        let is_picked = match &self.objects {
            Objects::Named(name) => {
                name.eq_ignore_ascii_case(&key.name) && policy.namespace == key.namespace
            }
            Objects::Selected(labels, _) => labels.matches(|name| object.labels.get(name)),
            Objects::Unreadable => policy.namespace == key.namespace,
        };
        let is_misspelt =
            || catalog.find(&self.group, &self.kind).is_none() && self.is_near(key.kind);
        is_picked && (self.is_of(key.kind) || is_misspelt())
    }

    /// Whether its kind may be a misspelling of `kind`, or `kind` in the wrong group.
    pub fn is_near(&self, kind: Kind) -> bool {
        is_near(&self.kind, kind.name)
            || kind.name.to_lowercase().ends_with(&self.kind.to_lowercase())
    }

    /// The kind as `kubectl` takes it: `Kind.group`.
    pub fn full_kind(&self) -> String {
        format!("{}.{}", self.kind, self.group).trim_end_matches('.').into()
    }
}

fn lower(name: &Name) -> Name {
    let has_capitals = name.bytes().any(|it| it.is_ascii_uppercase());
    if has_capitals { name.to_ascii_lowercase().into() } else { name.clone() }
}

fn selected(written: &Value) -> Option<Objects> {
    let parts =
        ["matchLabels", "matchExpressions"].map(|name| (name.into(), field(written, name).clone()));
    let parts = Value::Object(parts.into_iter().filter(|(_, it)| !it.is_null()).collect());
    // Envoy Gateway's selectors can reach into other namespaces.
    let namespaces = match best_effort::field(&written["namespaces"], "from").as_str() {
        None | Some("Same") => Namespaces::Same,
        Some(_) => LabelSelector::deserialize(&written["namespaces"]["selector"])
            .map_or(Namespaces::All, Namespaces::Selected),
    };
    Some(Objects::Selected(LabelSelector::deserialize(parts).ok()?, namespaces))
}

/// Stands for a document that has targets, and is of a kind that we do not know or cannot name.
#[derive(Debug, Deserialize)]
pub(crate) struct UnknownPolicy {
    pub cause: String,
}

impl Resource for UnknownPolicy {
    const KIND: Kind = Kind::new(observed::GROUP, "UnknownPolicy");
    const VERSIONS: &'static [&'static str] = &["v1"];
    const DESCRIPTOR: super::Descriptor =
        super::Descriptor::new("", super::Role::Guard, super::StatusShape::Unwritten);
}

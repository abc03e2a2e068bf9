//! Finds the objects that a policy targets, for policies of any kind, valid or not.
//!
//! [`Targets`] is read from the raw `spec` and tolerates typos, so that a broken guard still closes
//! what it was meant to protect. It also provides the keys under which policies are indexed.

use serde::Deserialize;
use serde_json::Value;

use super::{
    Catalog, Entry, Key, Kind, Name, Resource, best_effort,
    best_effort::{as_list, field, is_same_or_misspelt},
    chancery,
    field::*,
    gateway_api,
    gateway_api::Namespaces,
    kubernetes::LabelSelector,
    observed,
};

/// Selects objects of one kind in the policy's namespace by their labels.
#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TargetSelector {
    /// The API group. The default is `gateway.networking.k8s.io`, or the core group for a Service.
    #[serde(rename = "group")]
    _group: Option<Group>,
    #[serde(rename = "kind")]
    _kind: KindName,
    /// An object must have all of these labels.
    #[serde(default, rename = "matchLabels")]
    _match_labels: std::collections::BTreeMap<LabelKey, LabelValue>,
    /// An object's labels must meet all of these requirements.
    #[serde(default, rename = "matchExpressions")]
    _match_expressions: List<super::kubernetes::Requirement, 0, 16>,
}

/// The `targetRefs` and `targetSelectors` of a policy.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Targets {
    pub all: Vec<Target>,
    /// The names of the other fields in the policy's `spec`.
    pub fields: Vec<String>,
}

/// One entry of `targetRefs` or `targetSelectors`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// The group and the kind are as the user wrote them. The kind is empty if it is missing.
    pub group: Name,
    pub kind: Name,
    pub objects: TargetObjects,
    pub section: Option<Name>,
}

/// Which objects of a kind a [`Target`] applies to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TargetObjects {
    Named(Name),
    Selected(LabelSelector, Namespaces),
    /// The name or selector cannot be read, so any object in the policy's namespace may be meant.
    Unreadable,
}

/// The pseudo-kind of the keys under which policies are indexed. Those keys hold the target's name
/// in lower case and omit its kind, because the user may have got the case or the kind wrong.
const INDEX_KIND: Kind = Kind::new(chancery::GROUP, "PolicyTarget");

impl Targets {
    /// Reads the targets from a policy's `spec`. `needs_one` is set for kinds that require a
    /// target: if such a policy has none, it gets one [`TargetObjects::Unreadable`] target.
    pub fn read(spec: &Value, needs_one: bool) -> Self {
        let mut this = Self::default();
        for (name, value) in spec.as_object().into_iter().flatten() {
            let lower = name.to_lowercase();
            let are_selectors =
                lower.starts_with("targetsel") || is_same_or_misspelt(name, "targetSelectors");
            match are_selectors
                || lower.starts_with("target")
                || is_same_or_misspelt(name, "targetRefs")
            {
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

    /// Repairs the `spec` of an invalid policy: copies to the top level any targets that are
    /// indented too far, or that are written as `parentRefs`.
    pub(super) fn with_misplaced_targets(mut spec: Value) -> Value {
        let names = ["targetRefs", "targetSelectors", "parentRefs"];
        let found = best_effort::find_nested_fields(&spec, &|name| {
            names.iter().any(|it| is_same_or_misspelt(name, it))
        });
        if let Some(fields) = spec.as_object_mut() {
            for (name, targets) in found {
                let name = if is_same_or_misspelt(&name, "parentRefs") {
                    "targetRefs".into()
                } else {
                    name
                };
                fields.entry(name).or_insert(targets);
            }
        }
        spec
    }

    /// The keys under which a policy in `namespace` with these targets is indexed.
    pub fn index_keys<'t>(&'t self, namespace: &'t Name) -> impl Iterator<Item = Key> + 't {
        self.all.iter().map(|target| match &target.objects {
            TargetObjects::Named(name) => Key::new(INDEX_KIND, namespace, &lower(name)),
            TargetObjects::Selected(_, Namespaces::Same) | TargetObjects::Unreadable => {
                Self::index_key_for_selectors(namespace)
            }
            TargetObjects::Selected(..) => Self::index_key_for_selectors(&Name::default()),
        })
    }

    /// The index key of the policies that may reference `object` by name.
    pub fn index_key_for_name(object: &Key) -> Key {
        Key::new(INDEX_KIND, &object.namespace, &lower(&object.name))
    }

    /// The index key of the policies that may select objects in `namespace` by label. An empty
    /// `namespace` gives the key of the policies that select across namespaces.
    pub fn index_key_for_selectors(namespace: &Name) -> Key {
        Key::new(INDEX_KIND, namespace, &Name::default())
    }
}

impl Target {
    fn read(raw: &Value, is_selector: bool) -> Self {
        let text = |name| match field(raw, name) {
            Value::Number(number) => Some(Name::from(number.to_string())),
            other => other.as_str().map(Name::from),
        };
        let kind = text("kind").unwrap_or_default();
        let usual_group = if &*kind == "Service" { "" } else { gateway_api::GROUP };
        let objects = match text("name").or(raw.as_str().map(Name::from)) {
            Some(name) => TargetObjects::Named(name),
            None if is_selector => read_selector(raw).unwrap_or(TargetObjects::Unreadable),
            None => TargetObjects::Unreadable,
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

    /// Whether this target of `policy` matches `object`, or may have been meant to. For a selector,
    /// it checks the labels but not the namespaces.
    pub fn may_match(&self, policy: &Key, object: &Entry, catalog: &Catalog) -> bool {
        let key = &object.key;
        let is_picked = match &self.objects {
            TargetObjects::Named(name) => {
                name.eq_ignore_ascii_case(&key.name) && policy.namespace == key.namespace
            }
            TargetObjects::Selected(labels, _) => labels.matches(object.labels.iter()),
            TargetObjects::Unreadable => policy.namespace == key.namespace,
        };
        let is_misspelt =
            || catalog.find(&self.group, &self.kind).is_none() && self.may_mean(key.kind);
        is_picked && (self.is_of(key.kind) || is_misspelt())
    }

    /// Whether the target's kind may be a misspelling of `kind`, or `kind` in the wrong group.
    pub fn may_mean(&self, kind: Kind) -> bool {
        is_same_or_misspelt(&self.kind, kind.name)
            || kind.name.to_lowercase().ends_with(&self.kind.to_lowercase())
    }

    /// The kind in `kubectl`'s notation: `Kind.group`.
    pub fn full_kind(&self) -> String {
        format!("{}.{}", self.kind, self.group).trim_end_matches('.').into()
    }
}

fn lower(name: &Name) -> Name {
    let has_capitals = name.bytes().any(|it| it.is_ascii_uppercase());
    if has_capitals { name.to_ascii_lowercase().into() } else { name.clone() }
}

/// Reads an entry of `targetSelectors`. `None` if its label selector is invalid.
fn read_selector(raw: &Value) -> Option<TargetObjects> {
    let parts =
        ["matchLabels", "matchExpressions"].map(|name| (name.into(), field(raw, name).clone()));
    let parts = Value::Object(parts.into_iter().filter(|(_, it)| !it.is_null()).collect());
    // Envoy Gateway's selectors can select objects in other namespaces.
    let namespaces = match best_effort::field(&raw["namespaces"], "from").as_str() {
        None | Some("Same") => Namespaces::Same,
        Some(_) => LabelSelector::deserialize(&raw["namespaces"]["selector"])
            .map_or(Namespaces::All, Namespaces::Selected),
    };
    Some(TargetObjects::Selected(LabelSelector::deserialize(parts).ok()?, namespaces))
}

/// A placeholder for a document that has policy targets, but whose kind is unsupported or cannot be
/// identified. It may be a guard, so its targets fail closed.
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

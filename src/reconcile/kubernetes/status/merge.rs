//! Merges the desired status of an object into the status that is stored in the cluster.
//!
//! One [`StatusMerge`] handles every kind. Other controllers' entries and conditions stay
//! unchanged, and Chancery's own keep their position in each list, so that two controllers never
//! undo each other's writes.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{source::kubernetes::status_schema::StatusSchema, status::*};

/// The status fields that only Chancery writes. They are replaced as a whole, unlike the lists of
/// conditions, listeners and parents, which are merged.
const REPLACED_FIELDS: [&str; 7] = [
    "canonicalHostname",
    "gatewayClassName",
    "hostnames",
    "verification",
    "addresses",
    "attachedListenerSets",
    "supportedFeatures",
];

pub(super) struct StatusMerge<'m> {
    controller: &'m str,
    now: Value,
    /// Whether this replica became the leader so recently that proxies which the previous leader
    /// knew may not have reconnected yet.
    in_grace_period: bool,
    /// Whether a stored condition was kept because of the grace period. If so, the caller has to
    /// merge again when that period ends.
    pub has_deferred: bool,
    /// Whether Chancery owns every condition type, as for a custom kind whose transformer defines
    /// its own.
    pub owns_all_conditions: bool,
}

fn items<'v>(parent: &'v Value, field: &str) -> &'v [Value] {
    parent[field].as_array().map_or(&[], Vec::as_slice)
}

fn condition<'v>(parent: &'v Value, kind: &str) -> &'v Value {
    items(parent, "conditions").iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

impl<'m> StatusMerge<'m> {
    pub fn new(controller: &'m str, now: Timestamp, in_grace_period: bool) -> Self {
        Self {
            controller,
            now: json!(format!("{now:.0}")),
            in_grace_period,
            has_deferred: false,
            owns_all_conditions: false,
        }
    }

    /// The status to write, or `None` if no write is needed. An orphaned object is written only to
    /// withdraw a stored `Accepted=True` or `Programmed=True`.
    pub fn status_to_write(
        &mut self,
        wanted: &ObjectStatus,
        schema: &StatusSchema,
        stored: &Value,
    ) -> Option<Value> {
        let claims_success =
            [ACCEPTED, PROGRAMMED].iter().any(|kind| condition(stored, kind)["status"] == "True");
        if wanted.ownership == Ownership::Foreign
            || (wanted.ownership == Ownership::Orphaned && !claims_success)
        {
            return None;
        }
        let mut merged = self.merge_status(&json!(wanted.status), stored);
        schema.prune(&mut merged);
        let is_same = merged == *stored || (stored.is_null() && merged == json!({}));
        (!is_same).then_some(merged)
    }

    fn merge_status(&mut self, wanted: &Value, stored: &Value) -> Value {
        let mut merged = stored.as_object().cloned().unwrap_or_default();
        // A rejected Gateway keeps its proxies, so it also keeps its stored addresses.
        let is_rejected = condition(wanted, ADDRESSES_ASSIGNED).is_null()
            && !condition(wanted, PROGRAMMED).is_null();
        for field in
            REPLACED_FIELDS.into_iter().filter(|field| !(is_rejected && *field == "addresses"))
        {
            merged.remove(field);
        }
        let is_plain = |(_, value): &(&String, &Value)| !value[0]["conditions"].is_array();
        let plain = wanted
            .as_object()
            .into_iter()
            .flatten()
            .filter(is_plain)
            .filter(|it| it.0 != "conditions");
        merged.extend(plain.map(|(field, value)| (field.clone(), value.clone())));

        for (field, name) in [("listeners", "name"), ("hostnameStatuses", "hostname")] {
            let parts = items(wanted, field).iter().map(|wanted| {
                let stored = items(stored, field).iter().find(|it| it[name] == wanted[name]);
                self.merge_entry(wanted, stored.unwrap_or(&Value::Null))
            });
            set_list(&mut merged, field, parts.collect());
        }
        // Merge these after the listeners, because an object's conditions summarise its listeners'.
        let conditions = self.merge_conditions(wanted, stored, self.has_deferred);
        set_list(&mut merged, "conditions", conditions);
        for (field, reference) in [("parents", "parentRef"), ("ancestors", "ancestorRef")] {
            let entries = self.merge_entries(items(wanted, field), items(stored, field), reference);
            set_list(&mut merged, field, entries);
        }
        Value::Object(merged)
    }

    /// Merges `status.parents` or `status.ancestors`. Entries are matched by the field `reference`.
    fn merge_entries(&mut self, wanted: &[Value], stored: &[Value], reference: &str) -> Vec<Value> {
        let (mut merged, mut new) = (Vec::new(), Vec::from_iter(wanted));
        for entry in stored {
            if entry["controllerName"] != self.controller {
                merged.push(entry.clone());
            } else if let Some(at) = new.iter().position(|it| it[reference] == entry[reference]) {
                merged.push(self.merge_entry(new.remove(at), entry));
            }
        }
        merged.extend(new.into_iter().map(|it| self.merge_entry(it, &Value::Null)));
        merged
    }

    /// Merges the status of one listener, hostname, parent or ancestor.
    fn merge_entry(&mut self, wanted: &Value, stored: &Value) -> Value {
        let mut merged = wanted.clone();
        merged["conditions"] = self.merge_conditions(wanted, stored, false).into();
        merged
    }

    fn merge_conditions(
        &mut self,
        wanted: &Value,
        stored: &Value,
        has_pending_listener: bool,
    ) -> Vec<Value> {
        let mut merged = Vec::new();
        for before in items(stored, "conditions") {
            let kind = before["type"].as_str().unwrap_or_default();
            match condition(wanted, kind) {
                // Only the leader detects provisioning failures, and a new leader may not have
                // tried to provision yet.
                Value::Null
                    if self.in_grace_period
                        && before["reason"] == PROVISIONING_FAILED
                        && before["observedGeneration"]
                            == wanted["conditions"][0]["observedGeneration"] =>
                {
                    self.has_deferred = true;
                    merged.push(before.clone());
                }
                Value::Null if self.owns_all_conditions || OUR_CONDITIONS.contains(&kind) => {}
                Value::Null => merged.push(before.clone()),
                after if self.defer_if_unconfirmed(before, after, has_pending_listener) => {
                    merged.push(before.clone())
                }
                after => merged.push(self.with_transition_time(after, before)),
            }
        }
        let is_new =
            |it: &&Value| condition(stored, it["type"].as_str().unwrap_or_default()).is_null();
        merged.extend(
            items(wanted, "conditions")
                .iter()
                .filter(is_new)
                .map(|it| self.with_transition_time(it, &Value::Null)),
        );
        merged
    }

    /// Whether to keep the stored condition `before` during the grace period. That is the case if
    /// `before` came from a proxy's response or a check's result, and `after` differs only because
    /// this replica has not received one yet.
    fn defer_if_unconfirmed(
        &mut self,
        before: &Value,
        after: &Value,
        has_pending_listener: bool,
    ) -> bool {
        let lacks_confirmation = match after["type"] == PROGRAMMED {
            true => {
                after["reason"] == PENDING
                    || (has_pending_listener
                        && after["status"] == "True"
                        && before["status"] == "True")
            }
            false => {
                (before["reason"] == REFUSED_BY_PROXY && after["status"] == "True")
                    || (before["status"] == "False" && after["status"] == "Unknown")
            }
        };
        // If the object has been edited since, only a condition that was `True` is kept.
        let still_applies = before["observedGeneration"] == after["observedGeneration"]
            || before["status"] == "True";
        let defers = self.in_grace_period && lacks_confirmation && still_applies;
        self.has_deferred |= defers;
        defers
    }

    /// Returns `after` with a `lastTransitionTime`, which changes only if the `status` has changed.
    fn with_transition_time(&self, after: &Value, before: &Value) -> Value {
        let mut stamped = after.clone();
        let time = Some(&before["lastTransitionTime"])
            .filter(|it| before["status"] == after["status"] && it.is_string());
        stamped["lastTransitionTime"] = time.unwrap_or(&self.now).clone();
        stamped
    }
}

/// Sets a list field. An empty list is written only if the field already exists, because some CRDs
/// require the field.
fn set_list(status: &mut Map<String, Value>, field: &str, list: Vec<Value>) {
    if !list.is_empty() || status.contains_key(field) {
        status.insert(field.into(), list.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(wanted: &Value, stored: &Value, in_grace_period: bool) -> Value {
        StatusMerge::new("us", Timestamp::UNIX_EPOCH, in_grace_period).merge_status(wanted, stored)
    }

    fn stating(kind: &str, status: &str, reason: &str, time: &str) -> Value {
        json!({ "type": kind, "status": status, "reason": reason, "observedGeneration": 1, "lastTransitionTime": time })
    }

    #[test]
    fn last_transition_time_changes_only_with_the_condition_status() {
        let stored = json!({ "conditions": [stating(ACCEPTED, "False", "One", "then")] });
        let time = |status| {
            let wanted = json!({ "conditions": [stating(ACCEPTED, status, "Two", "ours")] });
            merged(&wanted, &stored, false)["conditions"][0]["lastTransitionTime"].clone()
        };
        assert_eq!([time("False"), time("True")], ["then", "1970-01-01T00:00:00Z"]);
    }

    #[test]
    fn a_pending_listener_is_not_downgraded_during_the_grace_period() {
        let gateway = |own: Value, second: Value| {
            json!({
                "conditions": [own],
                "listeners": [{ "name": "second", "conditions": [second] }],
            })
        };
        let programmed = stating(PROGRAMMED, "True", PROGRAMMED, "then");
        let stored = gateway(programmed.clone(), programmed.clone());
        let mut partly = programmed;
        partly["message"] = "Listeners that are not programmed: second".into();
        let wanted = gateway(partly, stating(PROGRAMMED, "Unknown", PENDING, "ours"));
        assert_eq!(merged(&wanted, &stored, true), stored);
        assert_eq!(
            merged(&wanted, &stored, false)["listeners"][0]["conditions"][0]["status"],
            "Unknown"
        );
    }
}

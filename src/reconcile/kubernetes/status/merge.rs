//! Lays the wanted status over the stored one, for every kind. What is not ours stays as it is,
//! and what is ours keeps its place, so that two controllers never undo each other.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{source::kubernetes::status_schema::Shape, status::*};

/// The fields that are wholly ours, beside the lists that are merged.
const PLAIN: [&str; 7] = [
    "canonicalHostname",
    "gatewayClassName",
    "hostnames",
    "verification",
    "addresses",
    "attachedListenerSets",
    "supportedFeatures",
];

pub(super) struct Merge<'m> {
    controller: &'m str,
    now: Value,
    /// Whether proxies may yet be heard from that the writer of the stored status knew.
    is_hearing: bool,
    /// Whether a stored condition was kept for that reason.
    pub has_deferred: bool,
    /// Whether every condition is ours, as for a kind whose transformer names its own.
    pub owns_all_conditions: bool,
}

fn items<'v>(parent: &'v Value, field: &str) -> &'v [Value] {
    parent[field].as_array().map_or(&[], Vec::as_slice)
}

fn condition<'v>(parent: &'v Value, kind: &str) -> &'v Value {
    items(parent, "conditions").iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
}

impl<'m> Merge<'m> {
    pub fn new(controller: &'m str, now: Timestamp, is_hearing: bool) -> Self {
        Self {
            controller,
            now: json!(format!("{now:.0}")),
            is_hearing,
            has_deferred: false,
            owns_all_conditions: false,
        }
    }

    /// The status to write, or `None` if the stored one is right.
    pub fn status(&mut self, row: &Row, shape: &Shape, stored: &Value) -> Option<Value> {
        let claims =
            [ACCEPTED, PROGRAMMED].iter().any(|kind| condition(stored, kind)["status"] == "True");
        if row.ownership == Ownership::Foreign || (row.ownership == Ownership::Orphaned && !claims)
        {
            return None;
        }
        let mut merged = self.whole(&json!(row.status), stored);
        shape.fit(&mut merged);
        let is_same = merged == *stored || (stored.is_null() && merged == json!({}));
        (!is_same).then_some(merged)
    }

    fn whole(&mut self, wanted: &Value, stored: &Value) -> Value {
        let mut merged = stored.as_object().cloned().unwrap_or_default();
        // A Gateway that is refused keeps its proxies, and with them its addresses.
        let is_refused = condition(wanted, ADDRESSES_ASSIGNED).is_null()
            && !condition(wanted, PROGRAMMED).is_null();
        for field in PLAIN.into_iter().filter(|field| !(is_refused && *field == "addresses")) {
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
                self.part(wanted, stored.unwrap_or(&Value::Null))
            });
            set_list(&mut merged, field, parts.collect());
        }
        // After the listeners, which an object's own conditions sum up.
        let conditions = self.conditions(wanted, stored, self.has_deferred);
        set_list(&mut merged, "conditions", conditions);
        for (field, reference) in [("parents", "parentRef"), ("ancestors", "ancestorRef")] {
            let entries = self.entries(items(wanted, field), items(stored, field), reference);
            set_list(&mut merged, field, entries);
        }
        Value::Object(merged)
    }

    fn entries(&mut self, wanted: &[Value], stored: &[Value], reference: &str) -> Vec<Value> {
        let (mut merged, mut new) = (Vec::new(), Vec::from_iter(wanted));
        for entry in stored {
            if entry["controllerName"] != self.controller {
                merged.push(entry.clone());
            } else if let Some(at) = new.iter().position(|it| it[reference] == entry[reference]) {
                merged.push(self.part(new.remove(at), entry));
            }
        }
        merged.extend(new.into_iter().map(|it| self.part(it, &Value::Null)));
        merged
    }

    /// A listener's status, or the entry for a parent or an ancestor.
    fn part(&mut self, wanted: &Value, stored: &Value) -> Value {
        let mut merged = wanted.clone();
        merged["conditions"] = self.conditions(wanted, stored, false).into();
        merged
    }

    fn conditions(&mut self, wanted: &Value, stored: &Value, has_pending_part: bool) -> Vec<Value> {
        let mut merged = Vec::new();
        for before in items(stored, "conditions") {
            let kind = before["type"].as_str().unwrap_or_default();
            match condition(wanted, kind) {
                // Only the leader finds this out, and a new one has yet to.
                Value::Null
                    if self.is_hearing
                        && before["reason"] == PROVISIONING_FAILED
                        && before["observedGeneration"]
                            == wanted["conditions"][0]["observedGeneration"] =>
                {
                    self.has_deferred = true;
                    merged.push(before.clone());
                }
                Value::Null if self.owns_all_conditions || OUR_CONDITIONS.contains(&kind) => {}
                Value::Null => merged.push(before.clone()),
                after if self.defers(before, after, has_pending_part) => {
                    merged.push(before.clone())
                }
                after => merged.push(self.stamp(after, before)),
            }
        }
        let is_new =
            |it: &&Value| condition(stored, it["type"].as_str().unwrap_or_default()).is_null();
        merged.extend(
            items(wanted, "conditions")
                .iter()
                .filter(is_new)
                .map(|it| self.stamp(it, &Value::Null)),
        );
        merged
    }

    /// Whether `before` rests on the word of a proxy or a check, and `after` only on its silence.
    fn defers(&mut self, before: &Value, after: &Value, has_pending_part: bool) -> bool {
        let is_silence = match after["type"] == PROGRAMMED {
            true => {
                after["reason"] == PENDING
                    || (has_pending_part && after["status"] == "True" && before["status"] == "True")
            }
            false => {
                (before["reason"] == REFUSED_BY_PROXY && after["status"] == "True")
                    || (before["status"] == "False" && after["status"] == "Unknown")
            }
        };
        // After an edit, only good news is worth keeping.
        let stands = before["observedGeneration"] == after["observedGeneration"]
            || before["status"] == "True";
        let defers = self.is_hearing && is_silence && stands;
        self.has_deferred |= defers;
        defers
    }

    fn stamp(&self, after: &Value, before: &Value) -> Value {
        let mut stamped = after.clone();
        let time = Some(&before["lastTransitionTime"])
            .filter(|it| before["status"] == after["status"] && it.is_string());
        stamped["lastTransitionTime"] = time.unwrap_or(&self.now).clone();
        stamped
    }
}

/// A list that has been there stays, if only empty: some are required.
fn set_list(status: &mut Map<String, Value>, field: &str, list: Vec<Value>) {
    if !list.is_empty() || status.contains_key(field) {
        status.insert(field.into(), list.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(wanted: &Value, stored: &Value, is_hearing: bool) -> Value {
        Merge::new("us", Timestamp::UNIX_EPOCH, is_hearing).whole(wanted, stored)
    }

    fn stating(kind: &str, status: &str, reason: &str, time: &str) -> Value {
        json!({ "type": kind, "status": status, "reason": reason, "observedGeneration": 1, "lastTransitionTime": time })
    }

    #[test]
    fn a_time_moves_only_with_the_truth() {
        let stored = json!({ "conditions": [stating(ACCEPTED, "False", "One", "then")] });
        let time = |status| {
            let wanted = json!({ "conditions": [stating(ACCEPTED, status, "Two", "ours")] });
            merged(&wanted, &stored, false)["conditions"][0]["lastTransitionTime"].clone()
        };
        assert_eq!([time("False"), time("True")], ["then", "1970-01-01T00:00:00Z"]);
    }

    #[test]
    fn silence_is_no_downgrade_until_proxies_have_had_time() {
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

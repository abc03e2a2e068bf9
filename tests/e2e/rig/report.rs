//! The JSON that `check` and `status` print.

use std::process::Command;

use serde_json::Value;

pub struct Report {
    pub code: i32,
    pub list: Value,
}

/// A part of a status that has conditions.
pub struct Part<'a>(pub &'a Value);

impl Report {
    pub fn of(command: &mut Command) -> Self {
        let output = command.args(["-o", "json"]).output().unwrap();
        Self {
            code: output.status.code().unwrap(),
            list: serde_json::from_slice(&output.stdout).unwrap_or_default(),
        }
    }

    /// The item for `Kind [namespace/]name`.
    pub fn item(&self, key: &str) -> &Value {
        let (kind, path) = key.split_once(' ').unwrap();
        let (namespace, name) = path.split_once('/').unwrap_or(("default", path));
        let is_it = |item: &&Value| {
            let metadata = &item["metadata"];
            item["kind"] == kind
                && metadata["name"] == name
                && metadata["namespace"].as_str().is_none_or(|it| it == namespace)
        };
        self.list["items"].as_array().into_iter().flatten().find(is_it).unwrap_or(&Value::Null)
    }

    /// An object's own conditions, or else those for its first parent or ancestor.
    pub fn object(&self, key: &str) -> Part<'_> {
        let status = &self.item(key)["status"];
        let parts = [status, &status["parents"][0], &status["ancestors"][0]];
        Part(parts.into_iter().find(|part| part["conditions"].is_array()).unwrap_or(&Value::Null))
    }

    pub fn listener(&self, key: &str, name: &str) -> Part<'_> {
        let listeners = self.item(key)["status"]["listeners"].as_array();
        Part(listeners.into_iter().flatten().find(|it| it["name"] == name).unwrap_or(&Value::Null))
    }

    pub fn hostname(&self, key: &str, name: &str) -> Part<'_> {
        let all = self.item(key)["status"]["hostnameStatuses"].as_array();
        Part(all.into_iter().flatten().find(|it| it["hostname"] == name).unwrap_or(&Value::Null))
    }

    /// The first of an object's addresses; empty if it has none.
    pub fn address(&self, key: &str) -> String {
        self.item(key)["status"]["addresses"][0]["value"].as_str().unwrap_or("").into()
    }

    pub fn notes(&self, key: &str) -> &str {
        self.item(key)["metadata"]["annotations"]["chancery.dev/notes"].as_str().unwrap_or("")
    }

    /// Each problem as `source: message`, one to a line.
    pub fn problems(&self) -> String {
        let all = self.list["problems"].as_array().into_iter().flatten();
        all.map(|it| {
            format!("{}: {}\n", it["source"].as_str().unwrap(), it["message"].as_str().unwrap())
        })
        .collect()
    }
}

impl<'a> Part<'a> {
    pub fn field(&self, condition: &str, field: &str) -> &'a str {
        let found = self.0["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["type"] == condition);
        found.and_then(|it| it[field].as_str()).unwrap_or("")
    }

    /// Such as `False HostnameConflict`; empty if the condition is absent.
    pub fn is(&self, condition: &str) -> String {
        format!("{} {}", self.field(condition, "status"), self.field(condition, "reason"))
            .trim()
            .into()
    }

    pub fn message(&self, condition: &str) -> &'a str {
        self.field(condition, "message")
    }

    pub fn is_programmed(&self) -> bool {
        self.is("Programmed") == "True Programmed"
    }
}

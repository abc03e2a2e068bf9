//! Turns the protoc-gen-validate options (`validate.rules`) of Envoy's proto files into a Rust
//! table, with which Chancery validates resources as Envoy would.
//!
//! [`generate`] returns the table's source, which `src/translate/proto/constraints.rs` includes.
//! An unknown validation rule fails the build.

use std::{collections::BTreeMap, error::Error};

use prost_reflect::{
    DescriptorPool, DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value,
};

type BuildResult<T> = Result<T, Box<dyn Error>>;
/// The messages that get an entry in the table, by full name.
type ListedMessages = BTreeMap<String, MessageDescriptor>;

/// String formats that Envoy checks and Chancery skips, because it sets no field that has one.
const SKIPPED_FORMATS: [&str; 6] = ["address", "hostname", "ip", "uri", "uri_ref", "uuid"];

/// Returns the table as a Rust expression, given an encoded `FileDescriptorSet`.
pub fn generate(descriptors: &[u8]) -> BuildResult<String> {
    let pool = DescriptorPool::decode(descriptors)?;
    let mut listed = ListedMessages::new();
    // A message is listed if it has a constraint, or a field whose type is a listed message.
    // Repeat until no more are found.
    loop {
        let is_new = |it: &MessageDescriptor| {
            !listed.contains_key(it.full_name())
                && (required_oneofs(it).next().is_some()
                    || it.fields().any(|it| needs_validation(&it, &listed)))
        };
        let found = Vec::from_iter(pool.all_messages().filter(is_new));
        if found.is_empty() {
            break;
        }
        listed.extend(found.into_iter().map(|it| (it.full_name().to_owned(), it)));
    }
    let messages = listed.values().map(|message| {
        let fields = message
            .fields()
            .filter(|it| needs_validation(it, &listed))
            .map(|it| field(&it, &listed));
        Ok(format!(
            "Message {{ name: {:?}, fields: &[{}], required: &[{}] }},\n",
            message.full_name(),
            fields.collect::<BuildResult<String>>()?,
            String::from_iter(required_oneofs(message)),
        ))
    });
    Ok(format!("&[\n{}]\n", messages.collect::<BuildResult<String>>()?))
}

/// Returns the value of the custom option (extension) with this full name.
fn option(options: &DynamicMessage, name: &str) -> Option<Value> {
    options.extensions().find(|(it, _)| it.full_name() == name).map(|(_, value)| value.clone())
}

/// Returns the message in the field `name` of `rules`, if that field is set.
fn nested_rules(rules: Option<&DynamicMessage>, name: &str) -> Option<DynamicMessage> {
    let rules = rules.filter(|it| it.has_field_by_name(name))?;
    rules.get_field_by_name(name)?.as_message().cloned()
}

fn required_oneofs(message: &MessageDescriptor) -> impl Iterator<Item = String> {
    let required = message
        .oneofs()
        .filter(|it| option(&it.options(), "validate.required") == Some(Value::Bool(true)));
    required.map(|it| {
        format!("({:?}, &{:?}),", it.name(), Vec::from_iter(it.fields().map(|it| it.number())))
    })
}

/// Returns a field's `validate.rules`. The rules for a map's keys and values are declared on the
/// map field itself.
fn rules_of(field: &FieldDescriptor) -> Option<DynamicMessage> {
    let entry = field.parent_message();
    if !entry.is_map_entry() {
        return option(&field.options(), "validate.rules")?.as_message().cloned();
    }
    let map = entry.parent_message()?.fields().find(|it| it.kind().as_message() == Some(entry))?;
    nested_rules(
        nested_rules(rules_of(&map).as_ref(), "map").as_ref(),
        &format!("{}s", field.name()),
    )
}

/// Whether a field has rules, or has a message type whose contents must be validated.
fn needs_validation(field: &FieldDescriptor, listed: &ListedMessages) -> bool {
    let has_nested_rules = field.kind().as_message().is_some_and(|it| {
        listed.contains_key(it.full_name())
            || ["google.protobuf.Any", "google.protobuf.Duration"].contains(&it.full_name())
    });
    has_nested_rules || rules_of(field).is_some()
}

fn kind(of: &Kind, listed: &ListedMessages) -> BuildResult<String> {
    Ok(match of {
        Kind::String | Kind::Bytes => "Kind::Text".into(),
        Kind::Int32 | Kind::Int64 | Kind::Enum(_) => "Kind::Signed".into(),
        Kind::Uint32 | Kind::Uint64 | Kind::Bool => "Kind::Unsigned".into(),
        Kind::Float => "Kind::Float".into(),
        Kind::Double => "Kind::Double".into(),
        Kind::Message(message) => match (message.full_name(), message.get_field_by_name("value")) {
            ("google.protobuf.Any", _) => "Kind::Any".into(),
            ("google.protobuf.Duration", _) => "Kind::Duration".into(),
            (_, Some(value)) if message.package_name() == "google.protobuf" => {
                format!("Kind::Wrapper(&{})", kind(&value.kind(), listed)?)
            }
            (name, _) => format!("Kind::Message({:?})", listed.keys().position(|it| it == name)),
        },
        other => return Err(format!("constraints on a {other:?} are not supported").into()),
    })
}

fn field(field: &FieldDescriptor, listed: &ListedMessages) -> BuildResult<String> {
    let mut rules = rules_of(field);
    let is_set = |rules: Option<&DynamicMessage>, name: &str| {
        rules.and_then(|it| it.get_field_by_name(name)?.as_bool()) == Some(true)
    };
    let presence = if field.is_list() || field.is_map() {
        let (rule_group, unit) =
            if field.is_map() { ("map", "pairs") } else { ("repeated", "items") };
        let list = nested_rules(rules.as_ref(), rule_group);
        let bound = |name: String| {
            list.as_ref()
                .filter(|it| it.has_field_by_name(&name))?
                .get_field_by_name(&name)?
                .as_u64()
        };
        let min = bound(format!("min_{unit}")).filter(|_| !is_set(list.as_ref(), "ignore_empty"));
        let max = bound(format!("max_{unit}")).map_or("usize::MAX".into(), |it| it.to_string());
        rules = nested_rules(list.as_ref(), "items");
        format!(
            "Repeated {{ min: {}, max: {max}, is_unique: {} }}",
            min.unwrap_or(0),
            is_set(list.as_ref(), "unique")
        )
    } else if field.containing_oneof().is_some() {
        "Optional".into()
    } else if rules
        .iter()
        .flat_map(DynamicMessage::fields)
        .any(|(_, it)| is_set(it.as_message(), "required"))
    {
        "Required".into()
    } else if field.supports_presence() {
        "Optional".into()
    } else {
        "Implicit".into()
    };
    let kind = match is_set(nested_rules(rules.as_ref(), "message").as_ref(), "skip") {
        true => "Kind::Message(None)".into(),
        false => kind(&field.kind(), listed)?,
    };
    let mut all = Vec::new();
    for rule_group in
        rules.iter().flat_map(DynamicMessage::fields).filter_map(|(_, it)| it.as_message())
    {
        for (name, value) in rule_group.fields() {
            all.extend(rule(field, rule_group, name.name(), value)?);
        }
    }
    all.sort_by_key(|it| it != "IgnoreEmpty");
    Ok(format!(
        "\n  Field {{ number: {}, name: {:?}, kind: {kind}, presence: Presence::{presence}, rules: &[{}] }},",
        field.number(),
        field.name(),
        String::from_iter(all.iter().map(|it| format!("Rule::{it},"))),
    ))
}

/// Converts a rule's value to a number. A duration is converted to seconds.
fn number(value: &Value) -> BuildResult<f64> {
    Ok(match value {
        Value::Bool(it) => (*it).into(),
        Value::I32(it) => (*it).into(),
        Value::U32(it) => (*it).into(),
        Value::I64(it) => *it as f64,
        Value::U64(it) => *it as f64,
        Value::F32(it) => (*it).into(),
        Value::F64(it) => *it,
        Value::Message(it) if it.descriptor().name() == "Duration" => {
            let part = |name| it.get_field_by_name(name).map_or(Ok(0.0), |it| number(&it));
            part("seconds")? + part("nanos")? / 1e9
        }
        other => return Err(format!("{other:?} is not a number").into()),
    })
}

/// Returns the source of the `Rule` variant for one validation rule, or `None` if it needs none.
fn rule(
    field: &FieldDescriptor,
    rule_group: &DynamicMessage,
    name: &str,
    value: &Value,
) -> BuildResult<Option<String>> {
    let values = value.as_list().unwrap_or(std::slice::from_ref(value));
    let numbers = || values.iter().map(number).collect::<BuildResult<Vec<_>>>();
    let literal = |text: &str| {
        String::from_iter(text.chars().map(|it| format!(r"\x{{{:x}}}", u32::from(it))))
    };
    let texts = Vec::from_iter(values.iter().filter_map(Value::as_str).map(literal)).join("|");
    let is_strict =
        rule_group.get_field_by_name("strict").is_some_and(|it| it.as_bool() == Some(true));
    Ok(Some(match name {
        "required" | "skip" | "strict" => return Ok(None),
        "ignore_empty" => "IgnoreEmpty".into(),
        "len" => format!("Bytes({0}, {0})", number(value)?),
        "min_len" => format!("Characters({}, usize::MAX)", number(value)?),
        "max_len" => format!("Characters(0, {})", number(value)?),
        "min_bytes" => format!("Bytes({}, usize::MAX)", number(value)?),
        "max_bytes" => format!("Bytes(0, {})", number(value)?),
        "pattern" => format!("Pattern({:?})", value.as_str().unwrap_or_default()),
        "prefix" => format!("Pattern({:?})", format!("^{texts}")),
        "suffix" => format!("Pattern({:?})", format!("{texts}$")),
        "in" if !texts.is_empty() => format!("Pattern({:?})", format!("^(?:{texts})$")),
        "well_known_regex" if !is_strict => "OneLine".into(),
        "well_known_regex" if value.as_enum_number() == Some(1) => {
            format!("Pattern({:?})", "^:?[-0-9a-zA-Z!#$%&'*+.^_|~`]+$")
        }
        "well_known_regex" => format!("Pattern({:?})", r"^[^\x00-\x08\x0a-\x1f\x7f]*$"),
        "gt" => format!("Above({:?})", number(value)?),
        "gte" => format!("AtLeast({:?})", number(value)?),
        "lt" => format!("Below({:?})", number(value)?),
        "lte" => format!("AtMost({:?})", number(value)?),
        "in" | "const" => format!("Among(&{:?})", numbers()?),
        "not_in" => format!("NotAmong(&{:?})", numbers()?),
        "defined_only" => {
            let kind = field.kind();
            let defined = kind.as_enum().into_iter().flat_map(|it| it.values());
            format!("Among(&{:?})", Vec::from_iter(defined.map(|it| f64::from(it.number()))))
        }
        _ if SKIPPED_FORMATS.contains(&name) => return Ok(None),
        _ => return Err(format!("{}: the rule {name} is not supported", field.full_name()).into()),
    }))
}

//! [`JsonSchema`] implementations for the field types. Chancery's CRDs are generated from them.

use schemars::JsonSchema;

use super::{address::*, field::*};

/// Implements [`JsonSchema`] for a type, with the given literal schema.
macro_rules! described {
    ($name:ty $([$($generics:tt)+])?, $($generator:ident =>)? { $($schema:tt)+ }) => {
        impl$(<$($generics)+>)? schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema(_generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $(let $generator = _generator;)?
                schemars::json_schema!({ $($schema)+ })
            }
        }
    };
}
pub(crate) use described;

described!(Text<MIN, MAX> [const MIN: usize, const MAX: usize], {
    "type": "string", "minLength": MIN, "maxLength": MAX,
});
described!(List<T, MIN, MAX> [T: JsonSchema, const MIN: usize, const MAX: usize], generator => {
    "type": "array", "minItems": MIN, "maxItems": MAX, "items": generator.subschema_for::<T>(),
});
described!(Int<MIN, MAX> [const MIN: u32, const MAX: u32], {
    "type": "integer", "minimum": MIN, "maximum": MAX,
});
described!(Port, { "type": "integer", "minimum": 1, "maximum": 65535 });
described!(Flag, { "type": "boolean" });
described!(Duration, { "type": "string", "pattern": "^([0-9]{1,5}(h|m|s|ms)){1,4}$" });
described!(Quantity, { "x-kubernetes-int-or-string": true });
described!(Network, { "type": "string" });
described!(NameServer, { "type": "string" });
described!(super::gateway_api::Method, { "type": "string" });
described!(Url, { "type": "string" });

/// Provides the schema of a `backendRef` that has no weight and no filters.
pub(super) struct BackendName;

described!(BackendName, {
    "type": "object",
    "required": ["name"],
    "properties": {
        "group": { "type": "string" }, "kind": { "type": "string" }, "namespace": { "type": "string" },
        "name": { "type": "string" }, "port": { "type": "integer" },
    },
});

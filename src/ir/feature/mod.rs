//! Features: the checks and changes that a proxy applies to a request, such as a [`RateLimit`] or
//! a header change. A [`Feature`] is the same whether a policy, a route filter or an API set it.
//!
//! `transform::feature` builds features, `transform::policy` adds those of policies to route
//! rules, and `translate::http` turns them into Envoy HTTP filters, in the order of their
//! [`Stage`].
//!
//! To add a feature, define its type in a file here, implement [`FeatureType`], and list it in
//! [`for_all_features`]. The compiler then requires its Envoy configuration in `translate::http`.

mod addresses;
mod api_key;
mod basic_auth;
mod body_limit;
mod compression;
mod cors;
mod external_auth;
mod headers;
mod jwt;
mod mirror;
mod rate_limit;
mod rewrite;
mod session;

use std::{any::Any, ops::Deref, sync::Arc};

pub(crate) use addresses::*;
pub(crate) use api_key::*;
pub(crate) use basic_auth::*;
pub(crate) use body_limit::*;
pub(crate) use compression::*;
pub(crate) use cors::*;
pub(crate) use external_auth::*;
pub(crate) use headers::*;
pub(crate) use jwt::*;
pub(crate) use mirror::*;
pub(crate) use rate_limit::*;
pub(crate) use rewrite::*;
pub(crate) use session::*;

use super::Name;

/// Calls the macro `$then` with the type of every feature.
macro_rules! for_all_features {
    ($then:ident) => {
        $then! {
            Addresses,
            ApiKey,
            BasicAuth,
            BodyLimit,
            Compression,
            Cors,
            ExternalAuth,
            HostRewrite,
            Jwt,
            MethodRewrite,
            Mirror,
            PathChange,
            PresentedCredential,
            QueryRewrite,
            RateLimit,
            RequestHeaders,
            ResponseHeaders,
            Session,
            UpstreamCredential
        }
    };
}
pub(crate) use for_all_features;

/// What the rest of Chancery has to know about a feature. No method has a default, so that none can
/// be forgotten.
pub(crate) trait FeatureType: Any {
    fn properties(&self) -> Properties<'_>;

    /// Describes the feature for `explain` and `diff`. The text may include the name of a header,
    /// but never a credential.
    fn describe(&self) -> String;
}

/// The facts that every feature must state about itself.
pub(crate) struct Properties<'f> {
    /// When the feature runs, relative to other features.
    pub stage: Stage,
    /// Which traffic the feature guards. That traffic is closed if the feature cannot be applied.
    pub guard_scope: GuardScope,
    /// The backends that a proxy calls for this feature, such as an authorization server.
    pub backends: Vec<&'f Name>,
}

macro_rules! declare {
    ($($name:ident),+) => {
        /// A feature of any type. All rules that a policy applies to share one allocation.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum Feature {
            $($name(Arc<$name>)),+
        }

        impl Deref for Feature {
            type Target = dyn FeatureType;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$name(it) => &**it),+
                }
            }
        }

        $(impl From<$name> for Feature {
            fn from(feature: $name) -> Self {
                Self::$name(Arc::new(feature))
            }
        })+
    };
}
for_all_features!(declare);

impl Feature {
    pub fn stage(&self) -> Stage {
        self.properties().stage
    }

    pub fn guard_scope(&self) -> GuardScope {
        self.properties().guard_scope
    }

    pub fn backends(&self) -> Vec<&Name> {
        self.properties().backends
    }

    pub fn is_guard(&self) -> bool {
        self.guard_scope() != GuardScope::Nothing
    }

    /// Returns the feature as a `T`, if it has that type.
    pub fn get<T: FeatureType>(&self) -> Option<&T> {
        (&**self as &dyn Any).downcast_ref()
    }
}

/// The traffic that a guard can reject. Each variant includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GuardScope {
    /// Not a guard.
    Nothing,
    /// HTTP requests.
    Requests,
    /// HTTP requests, and also connections and datagrams on TLS, TCP and UDP listeners.
    Connections,
}

/// The order in which features act on a request. A response passes through them in reverse.
/// Features of the same stage keep the order in which they were configured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// First, so that it sees a response after every feature that may change the body.
    Compression,
    Addresses,
    /// Before authentication, because a preflight request carries no credentials.
    Cors,
    /// Rate limits that count requests before authentication.
    EarlyRateLimit,
    /// Before every feature that may read the body.
    BodyLimit,
    /// Reserved for OIDC. It precedes `Jwt`, which can then verify the session's token.
    Oidc,
    Jwt,
    /// Checks and rewrites that run in the order that the user chose. See [`MAX_STEPS`].
    Step,
    /// Reserved for features that parse the body. They follow the checks, so that only a client
    /// that has passed them can make the proxy buffer a body.
    BodyReader,
    /// Rate limits that count only the requests that have passed the checks.
    LateRateLimit,
    /// Reserved for users' own code: Lua, Wasm and external processors.
    Extension,
    Session,
    /// Changes to the headers, host and path, which Envoy's router makes.
    Rewrite,
    /// Sets the upstream credential. It follows the rewrites, so that none of them can undo it.
    Credential,
    /// Only forwarded requests are mirrored.
    Mirror,
}

/// The maximum number of [`Stage::Step`] features for one request.
pub(crate) const MAX_STEPS: usize = 8;

//! Features: what is done to a request on its way, whichever kind of object asked for it.
//!
//! Each is a type in a file of its own, which implements [`FeatureType`], and a word in
//! [`for_all_features`]. The compiler then asks for its Envoy configuration, in `translate::http`.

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

/// What the rest of Chancery has to know of a feature. No method has a default, so that none can
/// be forgotten.
pub(crate) trait FeatureType: Any {
    fn stage(&self) -> Stage;

    /// What a feature guards is closed whenever it cannot be served with that feature.
    fn guards(&self) -> Guards;

    /// The backends that a proxy calls for it.
    fn backends(&self) -> Vec<&Name>;

    /// What it does, for `explain`. It may name a header, and never a credential.
    fn describe(&self) -> String;
}

macro_rules! declare {
    ($($name:ident),+) => {
        /// A feature of any type. The rules that a policy applies to share its content.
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
    pub fn is_guard(&self) -> bool {
        self.guards() != Guards::Nothing
    }

    /// Its content, if it is a `T`.
    pub fn get<T: FeatureType>(&self) -> Option<&T> {
        (&**self as &dyn Any).downcast_ref()
    }
}

/// What a feature can turn away.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Guards {
    Nothing,
    Requests,
    /// Requests, and on TLS, TCP and UDP listeners also connections and datagrams.
    Connections,
}

/// The order in which features act on a request. A response passes them backwards. Within a
/// stage they keep the order in which they were given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// First, so that it sees a response after all that may change its body.
    Compression,
    Addresses,
    /// A preflight request brings no credentials, so this comes before all that ask for some.
    Cors,
    EarlyLimit,
    /// Before all that may read the body.
    BodyLimit,
    /// OIDC. It comes before `Token`, which can then check the token that a session has yielded.
    Login,
    Token,
    /// Checks and rewrites whose order among each other is the user's. See [`MAX_STEPS`].
    Step,
    /// What parses a body. Only a client that has passed the checks can have one held in memory.
    BodyReader,
    LateLimit,
    /// Users' own code: Lua, Wasm and external processors.
    Extension,
    Session,
    /// Changes to headers, host and path, which the router makes.
    Rewrite,
    /// Last among those, so that no other change undoes it.
    Credential,
    /// Only a request that is forwarded gets here.
    Mirror,
}

/// The most features of [`Stage::Step`] for one request.
pub(crate) const MAX_STEPS: usize = 8;

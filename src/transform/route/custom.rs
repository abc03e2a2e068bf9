//! How a library user's kind serves HTTP.

use super::{
    attach::Attachment,
    rule::{Draft, lower_rules, share},
};
use crate::{
    ir::{Action, PathMatch},
    resource::{
        Object, Resource,
        field::Hostname,
        gateway_api::{BackendRef, HttpRoute, ParentRef, check_path},
    },
    transform::{Context, backend::Usage, policy::checks},
};

/// One rule for [`Context::serve_http`].
///
/// A rule with an invalid path, status or body is dropped, and the object's status says why.
#[derive(Debug)]
pub struct HttpRule<'a> {
    path: Result<PathMatch, String>,
    backends: &'a [BackendRef],
    response: Option<Action>,
}

impl<'a> HttpRule<'a> {
    /// Matches this path and no other.
    pub fn exact(path: &str) -> Self {
        Self::new(check_path(path).map(|()| PathMatch::Exact(path.into())))
    }

    /// Matches this path and all below it.
    pub fn prefix(path: &str) -> Self {
        Self::new(check_path(path).map(|()| PathMatch::prefix(path)))
    }

    /// Sends the requests to these backends, as an HTTPRoute would.
    #[must_use]
    pub fn forward(self, backends: &'a [BackendRef]) -> Self {
        Self { backends, response: None, ..self }
    }

    /// Has Envoy answer by itself, with a status from 200 to 599 and at most 4,096 bytes.
    #[must_use]
    pub fn respond(self, status: u16, body: &str) -> Self {
        let response = checks::respond(status, body);
        Self { path: response.clone().and(self.path), backends: &[], response: response.ok() }
    }

    fn new(path: Result<PathMatch, String>) -> Self {
        Self { path, backends: &[], response: None }
    }
}

impl Context<'_> {
    /// Serves `rules` for `object` as if it were an HTTPRoute with these `parentRefs` and
    /// `hostnames`, and gives it that route's status. Call it once for an object.
    pub fn serve_http<T>(
        &mut self,
        object: Object<'_, T>,
        parents: &[ParentRef],
        hostnames: &[Hostname],
        rules: &[HttpRule<'_>],
    ) {
        let attachment = Attachment {
            route: object.entry,
            kind: HttpRoute::KIND,
            parents,
            to_defaults: false,
            hostnames,
            lower: &|resolver, _| {
                let drafts = rules.iter().map(|rule| Draft {
                    backends: rule.backends,
                    fallback: rule.response.clone().map(|it| share(1, it)),
                    ..Draft::new(rule.path.clone().into())
                });
                lower_rules(resolver, drafts, Usage::Http)
            },
        };
        attachment.attach(self);
    }
}

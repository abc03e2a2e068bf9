//! Implements [`ToOperations`] for WebSubApi. Chancery is not a WebSub hub: it applies the API's
//! policies and forwards requests to the hub in `apis.webSubHub` of the Gateway's parameters.

use super::{
    OperationBuilder, ToOperations,
    operation::{self, Operation},
    path::PathPattern,
    policies::PolicyChain,
    rest::DEFAULT_TIMEOUT,
    upstream::Upstream,
};
use crate::{
    ir::{QueryChange, QueryRewrite, ValueMatch},
    resource::{
        api::{ChannelPolicies, Spec, WebSubApi},
        field::Hostname,
    },
};

impl ToOperations for WebSubApi {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        operation::parse_hostnames(self.vhosts.as_ref().map_or("", |it| &it.main))
            .map_err(|it| format!("spec.vhosts.main: {it}"))
    }

    fn operations(&self, builder: &mut OperationBuilder<'_, '_, '_>) -> Vec<Operation> {
        let mut base = operation::context_path(Some(&self.context), self.version());
        if !self.context.0.contains("$version") && !base.ends_with(&format!("/{}", self.version()))
        {
            base = format!("{base}/{}", self.version());
        }
        let hub = hub_upstream(builder);
        let operation = |path: &str, chain| Operation {
            upstream_path: Some(format!("{base}{path}")),
            timeout: DEFAULT_TIMEOUT,
            ..Operation::new("POST", &base, PathPattern::parse(path), chain, hub.clone())
        };
        let (all, mut subscribing) = (
            &self.all_channels,
            subscription_policies(builder, "spec.allChannels", &self.all_channels),
        );
        let receiving = builder.resolve_policies(
            "spec.allChannels.on_message_received.policies",
            &all.on_message_received.policies,
            &[],
        );

        let differ_by_channel =
            self.channels.values().any(|it| !it.on_message_received.policies.is_empty());
        let mut operations = Vec::new();
        for (index, (name, hooks)) in self.channels.iter().enumerate() {
            let field = format!("spec.channels.{name}");
            let first = self.channels.values().next().unwrap_or(hooks);
            let is_alike = |hook: fn(&ChannelPolicies) -> &_| hook(hooks) == hook(first);
            let own = subscription_policies(builder, &field, hooks);
            if index == 0 {
                subscribing = subscribing.then(&own);
            } else if !is_alike(|it| &it.on_subscription.policies)
                || !is_alike(|it| &it.on_unsubscription.policies)
            {
                let cause = "subscription policies that differ by channel are not supported: the channel is in the request's body";
                subscribing =
                    builder.record_error(&field, cause).unwrap_or_else(PolicyChain::invalid);
            }
            let own = builder.resolve_policies(
                &format!("{field}.on_message_received.policies"),
                &hooks.on_message_received.policies,
                &[],
            );
            // Envoy matches the first `topic` parameter exactly as it is spelt, but the hub may
            // read a different one. Rewrite the query so that the hub sees only the matched topic.
            let only_topic =
                QueryRewrite(vec![QueryChange::Set("topic".into(), name.as_str().into())]);
            let own =
                own.then(&PolicyChain::from_features(differ_by_channel.then(|| only_topic.into())));
            let query = vec![("topic".into(), ValueMatch::Exact(name.as_str().into()))];
            operations
                .push(Operation { query, ..operation("/webhook-receiver", receiving.then(&own)) });
        }
        if self.channels.is_empty() {
            operations.push(operation("/webhook-receiver", receiving));
        }
        operations.push(operation("/hub", subscribing));
        operations
    }
}

/// Resolves the hub in the Gateway's parameters as an upstream.
fn hub_upstream(builder: &mut OperationBuilder<'_, '_, '_>) -> Option<Upstream> {
    let settings = builder.settings?;
    let source = builder.settings_source();
    let Some((url, source)) = settings.web_sub_hub.as_ref().zip(source) else {
        return builder
            .record_error("spec", "apis.webSubHub is not set in the Gateway's parameters");
    };
    let api = std::mem::replace(&mut builder.api, source);
    let target = builder.resolve_url(url);
    builder.api = api;
    let target = target.map_or_else(|cause| builder.record_error("apis.webSubHub", cause), Some)?;
    Some(Upstream { target, rewrites_host: true, credential: Vec::new() })
}

/// The policies for requests to the hub. Only the body says whether a request subscribes or
/// unsubscribes, so every request gets the policies of both.
fn subscription_policies(
    builder: &mut OperationBuilder<'_, '_, '_>,
    field: &str,
    hooks: &ChannelPolicies,
) -> PolicyChain {
    if !hooks.on_message_delivery.policies.is_empty() {
        builder.record_error::<()>(
            &format!("{field}.on_message_delivery"),
            "is not supported: deliveries do not pass through the proxy",
        );
    }
    let (joining, leaving) = (&hooks.on_subscription.policies, &hooks.on_unsubscription.policies);
    let chain =
        builder.resolve_policies(&format!("{field}.on_subscription.policies"), joining, &[]);
    chain.then(&builder.resolve_policies(
        &format!("{field}.on_unsubscription.policies"),
        if leaving == joining { &[] } else { leaving },
        &[],
    ))
}

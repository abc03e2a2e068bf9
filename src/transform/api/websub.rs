//! WebSubApi. Chancery is no hub: it guards the way to one.

use super::{
    Builder, Lower,
    operation::{self, Operation},
    path::Pattern,
    policies::Chain,
    rest::TIMEOUT,
    upstream::Upstream,
};
use crate::{
    ir::{QueryChange, QueryRewrite, ValueMatch},
    resource::{
        api::{Hooks, Spec, WebSubApi},
        field::Hostname,
    },
};

impl Lower for WebSubApi {
    fn hostnames(&self) -> Result<Vec<Hostname>, String> {
        operation::hostnames(self.vhosts.as_ref().map_or("", |it| &it.main))
            .map_err(|it| format!("spec.vhosts.main: {it}"))
    }

    fn operations(&self, builder: &mut Builder<'_, '_, '_>) -> Vec<Operation> {
        let mut base = operation::context(Some(&self.context), self.version());
        if !self.context.0.contains("$version") && !base.ends_with(&format!("/{}", self.version()))
        {
            base = format!("{base}/{}", self.version());
        }
        let hub = hub(builder);
        let operation = |path: &str, chain| Operation {
            upstream_path: Some(format!("{base}{path}")),
            timeout: TIMEOUT,
            ..Operation::new("POST", &base, Pattern::parse(path), chain, hub.clone())
        };
        let (all, mut subscribing) =
            (&self.all_channels, subscription(builder, "spec.allChannels", &self.all_channels));
        let receiving = builder.chain(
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
            let is_alike = |hook: fn(&Hooks) -> &_| hook(hooks) == hook(first);
            let own = subscription(builder, &field, hooks);
            if index == 0 {
                subscribing = subscribing.then(&own);
            } else if !is_alike(|it| &it.on_subscription.policies)
                || !is_alike(|it| &it.on_unsubscription.policies)
            {
                let cause = "subscription policies that differ by channel are not supported: the channel is in the request's body";
                subscribing = builder.fault(&field, cause).unwrap_or_else(Chain::broken);
            }
            let own = builder.chain(
                &format!("{field}.on_message_received.policies"),
                &hooks.on_message_received.policies,
                &[],
            );
            // Envoy goes by the first `topic` as it is spelt, and a hub may go by another.
            let only_topic =
                QueryRewrite(vec![QueryChange::Set("topic".into(), name.as_str().into())]);
            let own = own.then(&Chain::of(differ_by_channel.then(|| only_topic.into())));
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

fn hub(builder: &mut Builder<'_, '_, '_>) -> Option<Upstream> {
    let settings = builder.settings?;
    let author = builder.author_of_settings();
    let Some((url, author)) = settings.web_sub_hub.as_ref().zip(author) else {
        return builder.fault("spec", "the Gateway's parameters name no apis.webSubHub");
    };
    let api = std::mem::replace(&mut builder.api, author);
    let target = builder.url(url);
    builder.api = api;
    let target = target.map_or_else(|cause| builder.fault("apis.webSubHub", cause), Some)?;
    Some(Upstream { target, takes_own_host: true, credential: Vec::new() })
}

/// Whether a request subscribes or unsubscribes is in its body, so it gets the policies of both.
fn subscription(builder: &mut Builder<'_, '_, '_>, field: &str, hooks: &Hooks) -> Chain {
    if !hooks.on_message_delivery.policies.is_empty() {
        builder.fault::<()>(
            &format!("{field}.on_message_delivery"),
            "is not supported: deliveries do not pass the proxy",
        );
    }
    let (joining, leaving) = (&hooks.on_subscription.policies, &hooks.on_unsubscription.policies);
    let chain = builder.chain(&format!("{field}.on_subscription.policies"), joining, &[]);
    chain.then(&builder.chain(
        &format!("{field}.on_unsubscription.policies"),
        if leaving == joining { &[] } else { leaving },
        &[],
    ))
}

//! Says so where an Ingress is meant for us, since none is served.

use super::{Context, Transformer};
use crate::{
    resource::{
        Object,
        ingress::{Ingress, IngressClass},
    },
    status::{ACCEPTED, Condition, Refusal},
};

pub(super) struct Ingresses;

impl Transformer for Ingresses {
    type Resource = Ingress;

    fn transform(&self, ingress: Object<'_, Ingress>, cx: &mut Context<'_>) {
        let controller = &cx.settings().controller;
        let is_ours = |class: Object<'_, IngressClass>| class.spec().controller == *controller;
        let is_for_us = match Ingress::class(ingress) {
            None => cx.filed(&IngressClass::defaults()).into_iter().any(is_ours),
            Some(class) => cx.get(&class).map_or(class.name() == "chancery", is_ours),
        };
        if is_for_us {
            let message = "Ingress is not supported, and nothing of it is served. Use an HTTPRoute";
            let refusal = Refusal::new("Unsupported", message);
            cx.report.status.conditions.push(Condition::unless(ACCEPTED, Some(&refusal)));
        }
    }
}

//! Chancery does not serve Ingress. [`IngressTransformer`] reports that for each Ingress whose
//! class selects Chancery, so that the object is not ignored silently.

use super::{Context, Transformer};
use crate::{
    resource::{
        Object,
        ingress::{Ingress, IngressClass},
    },
    status::{ACCEPTED, Condition, Refusal},
};

pub(super) struct IngressTransformer;

impl Transformer for IngressTransformer {
    type Resource = Ingress;

    fn transform(&self, ingress: Object<'_, Ingress>, cx: &mut Context<'_>) {
        let controller = &cx.settings().controller;
        let is_ours = |class: Object<'_, IngressClass>| class.spec().controller == *controller;
        let is_for_us = match Ingress::class(ingress) {
            None => cx.indexed(&IngressClass::defaults_index_key()).into_iter().any(is_ours),
            Some(class) => cx.get(&class).map_or(class.name() == "chancery", is_ours),
        };
        if is_for_us {
            let message =
                "Ingress is not supported, so none of its rules are served. Use an HTTPRoute";
            let refusal = Refusal::new("Unsupported", message);
            cx.report.status.conditions.push(Condition::true_unless(ACCEPTED, Some(&refusal)));
        }
    }
}

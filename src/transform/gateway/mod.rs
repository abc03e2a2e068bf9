//! Transforms GatewayClasses, Gateways and ListenerSets: decides which listeners are served, and
//! by which [`Fleet`].
//!
//! A listener goes through four stages. Each stage considers only the listeners that passed the
//! previous one, so a rejected listener never holds a port or a hostname:
//!
//! 1. The listener is validated by itself ([`listener`]).
//! 2. Listeners that conflict within one Gateway or ListenerSet are all rejected
//!    ([`listener_sets`]).
//! 3. In conflicts between a Gateway and its ListenerSets, the Gateway wins, then the older
//!    ListenerSet ([`listener_sets`]).
//! 4. In conflicts between merged Gateways, the older Gateway wins ([`fleet`]).
//!
//! [`conflict`] and [`udp`] have the conflict rules, and [`fail_closed`] protects the hostnames of
//! listeners that are not served. [`class`], [`parameters`], [`settings`] and [`telemetry`] resolve
//! a Gateway's configuration. [`infrastructure`] and [`addresses`] plan its proxies and Services.
//! [`mod@report`] builds its status, and [`parent`] is the view that routes attach to.

mod addresses;
mod class;
mod conflict;
mod fail_closed;
mod features;
mod fleet;
mod infrastructure;
mod listener;
mod listener_sets;
mod parameters;
mod parent;
mod report;
mod settings;
mod telemetry;
mod udp;

pub(super) use class::{
    EnvoyProxyTransformer, GatewayClassTransformer, GatewayParametersTransformer, ResolvedClass,
};
pub(super) use fleet::Fleet;
pub(super) use listener::{InheritedSettings, ListenerCandidate, ListenerInput, validate_listener};
pub(super) use listener_sets::{GatewayGroup, GroupMember};
pub(super) use parent::{AttachableListener, FindParent, Parent, sections};
pub(super) use report::{GatewayTransformer, ListenerSetTransformer, report, report_tenant};
pub(super) use settings::of_listeners as listener_settings;

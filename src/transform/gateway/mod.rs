//! Classes, Gateways and ListenerSets: which listeners are served, and by which fleet.
//!
//! A listener goes through four stages, and each sees only the survivors of the one before, so
//! a listener that is refused never holds a port or a hostname:
//!
//! 1. its own validity (`listener`);
//! 2. conflicts within its Gateway or ListenerSet, which all parties lose (`family`);
//! 3. conflicts between a Gateway and its sets: the Gateway wins, then the older set (`family`);
//! 4. conflicts between merged Gateways: the older wins (`fleet`).

mod addresses;
mod class;
mod conflict;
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
mod unserved;

pub(super) use class::{Class, Classes, EnvoyProxies, Parameters};
pub(super) use fleet::Fleet;
pub(super) use listener::{Candidate, Draft, Inherited, examine};
pub(super) use listener_sets::{Family, Member};
pub(super) use parent::{Attachable, FindParent, Parent, sections};
pub(super) use report::{Gateways, ListenerSets, report, report_tenant};
pub(super) use settings::of_listeners as listener_settings;

//! What holds for all listeners of a fleet.

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    /// Over how many route tables a port's hostnames are spread. Unset for one.
    pub scopes: Option<u16>,
}

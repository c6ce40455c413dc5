//! The slot table: which node serves which slot.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Slot, Stored};

/// Grows at each change of a slot's owner. It is the version of the table that made the change.
pub type Epoch = u64;

/// One stay of a node in the cluster. A restart, or a revoked lease, starts a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Session(pub u64);

impl fmt::Display for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// A slot under one epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    pub slot: Slot,
    pub epoch: Epoch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub session: Session,
    pub name: String,
    /// `host:port` of the node's HTTP front.
    pub address: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub owner: Option<Session>,
    pub epoch: Epoch,
    /// Set when the owner is asked to release the slot, to the node that is meant to get it.
    pub moving_to: Option<Session>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    /// Grows with each edit, and stays under 2^53. 0 is the table of a new cluster.
    pub version: u64,
    pub members: Vec<Member>,
    /// Indexed by slot.
    pub slots: Vec<Assignment>,
}

impl Stored<'_> for Table {
    const WHAT: &'static str = "slot table";
}

impl Table {
    pub fn empty(slots: u16) -> Self {
        Self { slots: vec![Assignment::default(); usize::from(slots)], ..Self::default() }
    }

    pub fn member(&self, session: Session) -> Option<&Member> {
        self.members.iter().find(|member| member.session == session)
    }

    pub fn owner(&self, slot: Slot) -> Option<&Member> {
        self.member(self.slots.get(slot.index())?.owner?)
    }

    pub fn assignments(&self) -> impl Iterator<Item = (Slot, &Assignment)> {
        self.slots.iter().enumerate().map(|(index, assignment)| (Slot(index as u16), assignment))
    }

    pub fn slots_owned_by(&self, session: Session) -> usize {
        self.slots.iter().filter(|assignment| assignment.owner == Some(session)).count()
    }

    /// The members that own at least one slot.
    pub fn owners(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| self.slots_owned_by(member.session) > 0)
    }

    pub fn has_moves(&self) -> bool {
        self.slots.iter().any(|assignment| assignment.moving_to.is_some())
    }
}

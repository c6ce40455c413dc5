//! The limits on a process's listeners, and its budget for bytes in flight.
//!
//! Each kind of caller has a share, so a flood of one kind leaves room for the rest. Work passes
//! only from the others to the share of events and on to that of peers, so no wait is circular.

use roost_config::Settings;
use roost_http::{BodyBudget, ServerLimits, Share};
use roost_metrics::{Exposition, Monitored};

use crate::peer;

const NO_ROOM: &str = "too many bytes are in flight (limits.in_flight_bytes)";

pub fn limits_for_clients(settings: &Settings) -> ServerLimits {
    ServerLimits {
        connections: settings.limits.connections,
        header_bytes: settings.limits.header_bytes,
        header_count: None,
        header_timeout: settings.timeouts.header,
        stall: settings.timeouts.body,
        tunnel_silence: settings.timeouts.stream,
        is_behind_proxy: false,
    }
}

/// A node must take whatever a router took, and the headers that it adds.
pub fn limits_for_peers(settings: &Settings) -> ServerLimits {
    ServerLimits {
        header_bytes: settings.limits.header_bytes * 2,
        header_count: Some(112),
        header_timeout: peer::MAX_IDLE * 2,
        is_behind_proxy: true,
        ..limits_for_clients(settings)
    }
}

pub struct InFlightBudget {
    visitors: Share,
    large_visitors: Share,
    admin: Share,
    events: Share,
    peers: Share,
    /// Memcached connections draw on this one.
    pub store: Share,
}

impl InFlightBudget {
    /// It lasts as long as the process, so that a request takes no reference count on it.
    pub fn of_process(settings: &Settings) -> &'static Self {
        let (eighth, timeouts) = (settings.limits.in_flight_bytes / 8, &settings.timeouts);
        Box::leak(Box::new(Self {
            visitors: Share::new(NO_ROOM, eighth, timeouts.hold),
            large_visitors: Share::new(NO_ROOM, eighth, timeouts.hold),
            admin: Share::new(NO_ROOM, eighth, timeouts.body),
            events: Share::new(NO_ROOM, eighth, timeouts.body),
            peers: Share::new(NO_ROOM, 2 * eighth, timeouts.hold),
            store: Share::new(NO_ROOM, 2 * eighth, timeouts.body),
        }))
    }

    pub fn for_visitors(&'static self) -> BodyBudget {
        BodyBudget {
            is_public: true,
            large: &self.large_visitors,
            ..self.budget_of(&self.visitors)
        }
    }

    pub fn for_admin(&'static self) -> BodyBudget {
        self.budget_of(&self.admin)
    }

    pub fn for_peers(&'static self) -> BodyBudget {
        self.budget_of(&self.peers)
    }

    fn budget_of(&'static self, share: &'static Share) -> BodyBudget {
        let parsed = &self.events;
        BodyBudget { small: share, large: share, parsed, is_public: false, waits: true }
    }
}

impl Monitored for &'static InFlightBudget {
    fn measure(&self, metrics: &mut Exposition) {
        let InFlightBudget { visitors, large_visitors, admin, events, peers, store } = self;
        let names = ["visitors", "large_visitors", "admin", "events", "peers", "store"];
        let shares = [visitors, large_visitors, admin, events, peers, store];
        for (name, share) in names.into_iter().zip(shares) {
            let (labels, held) = ([("share", name)], share.held_bytes());
            metrics.gauge("roost_in_flight_bytes", "Large bodies and values held.", &labels, held);
            let (help, refusals) = ("Those that found no room.", share.refusals());
            metrics.counter("roost_in_flight_refusals_total", help, &labels, refusals);
        }
    }
}

//! The kinds of fault, and their seeded schedule.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::redis::{Deployment, PRIMARIES};
use crate::args::flag_value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Kind {
    Kill,
    Pause,
    PartitionRedis,
    PartitionRouter,
    PartitionNodes,
    Join,
    Drain,
    Undrain,
    RollingRestart,
    HaproxyRestart,
    Reload,
    AppDeploy,
    AppKill,
    RouterRestart,
    MasterSyncKill,
    RedisRestart,
    RedisFull,
    SentinelFailover,
    ClusterPrimaryKill,
}

impl Kind {
    pub fn deployment(self) -> Deployment {
        match self {
            Self::SentinelFailover => Deployment::Sentinel,
            Self::ClusterPrimaryKill => Deployment::Cluster,
            _ => Deployment::Single,
        }
    }

    /// Returns how often one fault of this kind strikes. The cluster recovers after each time.
    pub fn strikes(self) -> usize {
        if self == Self::ClusterPrimaryKill { PRIMARIES } else { 1 }
    }

    /// Returns whether every request must succeed, but for those that a killed app had begun.
    pub fn spares_requests(self) -> bool {
        use Kind::*;
        matches!(
            self,
            Join | Drain | Undrain | RollingRestart | HaproxyRestart | Reload | AppDeploy | AppKill
        )
    }

    /// Returns whether a node loses its slots with no chance to ship what it holds.
    pub fn loses_unshipped_writes(self) -> bool {
        matches!(self, Self::Kill | Self::Pause | Self::PartitionRedis)
    }
}

#[derive(Clone, Debug)]
pub struct Kinds(pub Vec<Kind>);

impl Kinds {
    pub fn parse(text: &str) -> Result<Self> {
        let all = Kind::value_variants();
        let mut kinds = Vec::new();
        for name in text.split(',').map(str::trim) {
            match Kind::from_str(name, true) {
                Ok(kind) => kinds.push(kind),
                Err(_) if name == "all" => kinds.extend(all),
                Err(_) => {
                    let known: Vec<_> = all.iter().map(|&kind| flag_value(kind)).collect();
                    bail!("`{name}` is not `all` or one of {}", known.join(", "));
                }
            }
        }
        Ok(Self(kinds))
    }

    /// Leaves out the kinds that need Redis itself.
    pub fn for_kvrocks(&self) -> Result<Self> {
        let fits = |it: &Kind| it.deployment() == Deployment::Single && *it != Kind::RedisFull;
        let kinds = Vec::from_iter(self.0.iter().copied().filter(fits));
        ensure!(!kinds.is_empty(), "none of these faults runs on Kvrocks");
        Ok(Self(kinds))
    }

    /// Returns shuffled rounds of all the kinds, so that none is left out by chance.
    pub fn schedule(&self, count: usize, random: &mut fastrand::Rng) -> Vec<Kind> {
        let rounds = std::iter::repeat_with(|| {
            let mut round = self.0.clone();
            random.shuffle(&mut round);
            round
        });
        rounds.flatten().take(count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_fixes_a_schedule_that_holds_every_kind_equally() {
        let all = Kinds::parse("all").unwrap();
        let schedule = |seed| all.schedule(2 * all.0.len(), &mut fastrand::Rng::with_seed(seed));
        assert_eq!(schedule(1), schedule(1));
        assert_ne!(schedule(1), schedule(2));
        for kind in &all.0 {
            assert_eq!(schedule(1).iter().filter(|&dealt| dealt == kind).count(), 2);
        }
    }

    #[test]
    fn an_unknown_kind_is_answered_with_the_known_ones() {
        assert_eq!(Kinds::parse("kill, drain").unwrap().0, [Kind::Kill, Kind::Drain]);
        assert!(
            Kinds::parse("kill,partition").unwrap_err().to_string().contains("partition-redis")
        );
    }
}

//! Whether a task can be split by user.

use super::lineage::{Origin, is_own_user};
use super::{Action, Flow, InputKind, Sink, SinkPlan, SiteId, Source, Task, Window};

impl Task {
    /// Returns the part that needs all users on one node, such as "group at line 3". Without one,
    /// engines that each see some of the users get the whole result between them.
    pub fn needs_one_node(&self) -> Option<&str> {
        // One user's event runs a query over the windows of all.
        let site = self.is_query().then(|| self.inputs[0].site);
        let site = site.or_else(|| self.outputs.iter().find_map(|output| self.mixes_users(output)));
        site.map(|site| self.sites[site].label.as_str())
    }

    fn mixes_users(&self, SinkPlan { flow, sink, site }: &SinkPlan) -> Option<SiteId> {
        let closing = self.inputs.iter().find_map(|input| match input.window()? {
            Window::Session { key, is_every_event: false, .. } => Some((key, input.site)),
            _ => None,
        });
        let mixing = match closing {
            // Each firing holds one user's session, and nothing else.
            Some((key, _)) if self.inputs.len() == 1 && is_own_user(key) => None,
            // One user's closing session would fire the other windows for all users.
            Some((_, site)) => Some(site),
            None => flow.mixes_users(self).or_else(|| flow.last_sort().filter(|_| sink.is_log())),
        };
        let user = flow.origin_of_field("user");
        let stays_with_user = match sink {
            Sink::Feature(_) => flow.is_user(&user),
            // One user's late event sends every user's rows again.
            Sink::Stream(_) if self.lateness_ms > 0 => false,
            Sink::Stream(_) => flow.is_user(&user) || user == Origin::Absent,
            Sink::Key(_) | Sink::Write(_) | Sink::Append(_) => false,
        };
        mixing.or((!stays_with_user).then_some(*site))
    }
}

impl Flow {
    /// The first part that has a row which rests on the events of several users.
    fn mixes_users(&self, task: &Task) -> Option<SiteId> {
        let is_apart = match &self.source {
            Source::Input(index) => match &task.inputs[*index].kind {
                InputKind::Topic(_, Window::Hopping(_) | Window::Rolling { last: None, .. }) => {
                    true
                }
                InputKind::Topic(_, window) => window.key().is_some_and(is_own_user),
                InputKind::Stored(_) => false,
            },
            Source::Group(members, grouping) => {
                grouping.keys.iter().any(|(key, _)| members.is_user(&members.origin_of(key)))
            }
            Source::Join(sides, joining) => (0..joining.keys[0].len()).any(|at| {
                let mut keys = sides.iter().zip(&joining.keys);
                keys.all(|(side, keys)| side.is_user(&side.origin_of(&keys[at])))
            }),
            Source::Top(..) | Source::Udf(..) => false,
        };
        let earlier = self.upstreams().iter().find_map(|upstream| upstream.mixes_users(task));
        earlier.or((!is_apart).then_some(self.site))
    }

    /// A sort that orders the result, and so puts the rows of different users in order.
    fn last_sort(&self) -> Option<SiteId> {
        let own = self.steps.iter().rfind(|step| matches!(step.action, Action::Sort(_)));
        own.map(|step| step.site).or_else(|| match &self.source {
            Source::Join(sides, _) => sides[0].last_sort(),
            _ => None,
        })
    }

    fn is_user(&self, origin: &Origin) -> bool {
        matches!(origin, Origin::Input(input, path) if path == &["user"] && self.always_has(*input))
    }

    /// Whether every row has a record of `input`, which an outer join may lack.
    fn always_has(&self, input: usize) -> bool {
        match &self.source {
            Source::Input(own) => *own == input,
            Source::Join(sides, joining) => {
                (0..2).any(|side| !joining.preserves[1 - side] && sides[side].always_has(input))
            }
            _ => self.upstreams().iter().any(|upstream| upstream.always_has(input)),
        }
    }
}

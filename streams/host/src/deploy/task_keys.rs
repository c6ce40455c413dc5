//! Lists what the deployed tasks store.

use roost_jsflow::Sink;
use roost_streams_model::task_keys::TaskKeys;

use super::Deployer;

impl Deployer {
    pub fn task_keys(&self) -> TaskKeys {
        let mut all = TaskKeys::default();
        for task in self.context.registry.current().all_tasks() {
            let entry = |name: &str| (name.to_owned(), task.name().to_owned());
            let keys = task.sinks().filter_map(|sink| match sink {
                Sink::Key(name) => Some(entry(name)),
                _ => None,
            });
            all.keys.extend(keys);
            all.features.extend(task.features().map(entry));
            all.key_prefixes.extend(task.key_prefixes().map(entry));
        }
        all
    }
}

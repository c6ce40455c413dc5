//! Keeps the bidder's models those of the cluster.

use std::sync::Arc;

use roost_bidder::{Campaigns, Model, Models};

use crate::Bidding;
use crate::campaigns::{LOOK_EVERY, parse_in_background};

impl Bidding {
    /// Returns once the first models are in force, and goes on following them.
    pub(crate) async fn follow_models(self: Arc<Self>) {
        self.models.watch(LOOK_EVERY).next().await;
        self.adopt_models().await;
        tokio::spawn(async move {
            let mut models = self.models.watch(LOOK_EVERY);
            loop {
                models.next().await;
                self.adopt_models().await;
            }
        });
    }

    /// Puts those that were read last in force, all at once.
    pub(crate) async fn adopt_models(&self) {
        let mut parsed = self.parsed_models.lock().await;
        let stored = self.models.cached();
        if stored.version == parsed.version {
            return;
        }
        let (old, mut models) = (self.bidder.models(), Models::new());
        for (name, model) in &stored.by_name {
            let is_same = parsed.by_name.get(name).is_some_and(|it| it.text == model.text);
            let text = model.text.clone();
            let model = match old.get(name).filter(|_| is_same) {
                Some(known) => Ok(known.clone()),
                None => parse_in_background(move || Model::parse(&text).map(Arc::new)).await,
            };
            match model {
                Ok(model) => drop(models.insert(name.clone(), model)),
                Err(cause) => tracing::error!("this node cannot read the model {name}: {cause}"),
            }
        }
        self.bidder.set_models(models);
        *parsed = stored;
    }

    /// Says why each of the campaigns' calls that cannot work does not.
    pub(crate) fn model_faults(&self, campaigns: &Campaigns) -> Vec<String> {
        let (models, calls) = (self.bidder.models(), campaigns.model_calls().iter());
        calls.filter_map(|call| call.fault(models.get(&call.model).map(|it| it.inputs()))).collect()
    }

    /// Fails if a call lacks an input. A missing model may still come, as only a running cluster takes one.
    pub(crate) fn check_inputs(&self, campaigns: &Campaigns) -> Result<(), String> {
        let (models, mut calls) = (self.bidder.models(), campaigns.model_calls().iter());
        calls
            .find_map(|call| call.fault(Some(models.get(&call.model)?.inputs())))
            .map_or(Ok(()), Err)
    }
}

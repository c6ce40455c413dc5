//! Listing, adding and removing the models that formulas call.

use std::sync::Arc;

use roost_bidder::book::{
    BidderCall, MAX_ALL_MODELS_BYTES, MAX_MODEL_BYTES, MAX_MODELS, StoredModel, StoredModels,
};
use roost_bidder::{CampaignError, Model, ModelCall};
use roost_failure::Failure;
use roost_http::{Upload, in_background};
use roost_model::TopicName;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::campaigns::REFRESH_TIMEOUTS;
use crate::text::{file_name, text_of};
use crate::{Answer, Console, Query, ok_json};

#[derive(Serialize, Deserialize)]
pub(crate) struct ModelView {
    pub name: String,
    pub objective: String,
    pub trees: u64,
    pub inputs: Vec<String>,
    pub bytes: usize,
    pub put_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ModelList {
    pub models: Vec<ModelView>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ModelPut {
    #[serde(flatten)]
    pub model: ModelView,
    pub unconfirmed: Vec<String>,
}

impl ModelView {
    fn of(name: &str, model: &StoredModel) -> Self {
        let StoredModel { text, inputs, objective, trees, put_ms } = model.clone();
        Self { name: name.into(), objective, trees, inputs, bytes: text.len(), put_ms }
    }
}

impl Console {
    pub(crate) async fn list_models(&self) -> Answer {
        let stored = self.models.read().await?;
        let models = stored.by_name.iter().map(|(name, model)| ModelView::of(name, model));
        ok_json(ModelList { models: models.collect() })
    }

    pub(crate) async fn put_model(&self, name: String, query: Query<'_>, body: Upload) -> Answer {
        let wrong_name = "a model's name is 1 to 100 ASCII letters, digits and `-_.`";
        TopicName::parse(&name).map_err(|_| Failure::bad_request(wrong_name))?;
        let file = file_name(query, "the model")?;
        // While it lives, the budget counts the text.
        let body = body.read(MAX_MODEL_BYTES).await?;
        let model = self.parse_model(&file, text_of(&file, &body)?.into()).await?;
        let calls = self.calls_of(&name).await?;
        refuse(calls.iter().filter_map(|call| call.fault(Some(&model.inputs))), Failure::conflict)?;
        self.models.edit(|stored| add(stored, &name, &model)).await?;
        let (_, unconfirmed) = self.refresh_bidders().await;
        ok_json(ModelPut { model: ModelView::of(&name, &model), unconfirmed })
    }

    pub(crate) async fn remove_model(&self, name: String) -> Answer {
        let missing = || Failure::not_found(format!("no model has the name {name:?}"));
        self.models.read().await?.by_name.get(&name).ok_or_else(missing)?;
        if let Some(ModelCall { campaign, position, .. }) = self.calls_of(&name).await?.first() {
            let message = format!(
                "{position}: campaign {campaign:?} calls the model {name:?}; change that first"
            );
            return Err(Failure::conflict(message));
        }
        self.models
            .edit(|stored| stored.by_name.remove(&name).map(drop).ok_or_else(missing))
            .await?;
        ok_json(json!({"removed": name, "unconfirmed": self.refresh_bidders().await.1}))
    }

    /// Refuses campaigns that call a model which does not exist, or without one of its inputs.
    pub(crate) async fn check_model_calls(&self, calls: &[ModelCall]) -> Result<(), Failure> {
        if calls.is_empty() {
            return Ok(());
        }
        let stored = self.models.read().await?;
        let fault =
            |call: &ModelCall| call.fault(stored.by_name.get(&call.model).map(|it| &it.inputs[..]));
        refuse(calls.iter().filter_map(fault), Failure::bad_request)
    }

    async fn parse_model(&self, file: &str, text: Arc<str>) -> Result<StoredModel, Failure> {
        let (_turn, read) = (self.parsing.lock().await, text.clone());
        let parsed = in_background("models", move || Model::parse(&read)).await;
        let model = parsed.map_err(|error| Failure::unavailable(error.to_string()))?;
        let model = model.map_err(|cause| Failure::bad_request(format!("{file}: {cause}")))?;
        let (inputs, objective, trees) =
            (model.inputs().into(), model.objective().into(), model.trees() as u64);
        Ok(StoredModel { text, inputs, objective, trees, put_ms: self.clock.wall_ms() })
    }

    /// Nodes may have files of their own, so all are asked.
    async fn calls_of(&self, model: &str) -> Result<Vec<ModelCall>, Failure> {
        let replies =
            self.ask_all::<Vec<ModelCall>>(&BidderCall::ListModelCalls, REFRESH_TIMEOUTS).await;
        let mut calls = match self.book.read().await?.submitted.clone() {
            Some(submitted) if replies.answers.is_empty() => {
                self.parse(submitted).await?.model_calls().into()
            }
            _ => Vec::from_iter(replies.answers.into_iter().flat_map(|(_, calls)| calls)),
        };
        calls.retain(|call| call.model == model);
        calls.sort_by(|one, other| one.position.cmp(&other.position));
        calls.dedup();
        Ok(calls)
    }
}

fn add(stored: &mut StoredModels, name: &str, model: &StoredModel) -> Result<(), Failure> {
    stored.by_name.insert(name.into(), model.clone());
    let size = |it: &StoredModel| it.text.len() + it.inputs.iter().map(String::len).sum::<usize>();
    if stored.by_name.len() > MAX_MODELS
        || stored.by_name.values().map(size).sum::<usize>() > MAX_ALL_MODELS_BYTES
    {
        let mib = MAX_ALL_MODELS_BYTES >> 20;
        let message = format!(
            "a cluster keeps up to {MAX_MODELS} models, of {mib} MiB in all; remove one first"
        );
        return Err(Failure::conflict(message));
    }
    Ok(())
}

fn refuse(
    faults: impl Iterator<Item = String>,
    failure: fn(String) -> Failure,
) -> Result<(), Failure> {
    let faults = Vec::from_iter(faults);
    if faults.is_empty() { Ok(()) } else { Err(failure(CampaignError { faults }.abridged())) }
}

//! Keeps the bidder's campaigns those of the cluster's book, or else of the node's file.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::Result;
use roost_bidder::Campaigns;
use roost_bidder::book::{Book, InForce, Submitted};
use roost_http::in_background;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use crate::{Bidding, CampaignFile};

/// A pause must be in force within a second, also when it is an edit of the file.
pub(crate) const LOOK_EVERY: Duration = Duration::from_millis(150);
const MAX_WARNINGS: usize = 100;

/// Nothing is parsed under its lock, as a pause must not wait for that.
pub(crate) struct Sources {
    file: CampaignFile,
    /// `None` until it has been read.
    book: Option<Arc<Book>>,
    /// The last submitted text that was parsed. It trails the book's for as long as that takes.
    parsed: Option<(Submitted, Arc<Campaigns>)>,
    /// Why the last change was not taken.
    error: Option<String>,
}

impl Sources {
    pub fn new(file: CampaignFile) -> Self {
        Self { file, book: None, parsed: None, error: None }
    }

    fn in_force(&self) -> &Arc<Campaigns> {
        self.parsed.as_ref().map_or(&self.file.campaigns, |(_, campaigns)| campaigns)
    }

    fn submitted(&self) -> Option<&Submitted> {
        self.book.as_ref()?.submitted.as_ref()
    }
}

impl Bidding {
    /// Returns once the first book is in force, and goes on following the book and the file.
    pub(crate) async fn follow_campaigns(self: Arc<Self>) -> io::Result<()> {
        let has_file = self.sources.lock().await.file.path.is_some();
        let mut hangups = has_file.then(|| signal(SignalKind::hangup())).transpose()?;
        self.book.watch(LOOK_EVERY).next().await;
        self.adopt_book().await;
        self.parse_submitted().await;
        self.model_faults(&self.bidder.campaigns())
            .iter()
            .take(MAX_WARNINGS)
            .for_each(|it| tracing::warn!("{it}"));
        let watcher = self.clone();
        tokio::spawn(async move {
            while let Some(hangups) = &mut hangups {
                let is_asked = timeout(LOOK_EVERY, hangups.recv()).await.is_ok();
                watcher.reload_file(is_asked).await;
            }
        });
        tokio::spawn(async move {
            let mut book = self.book.watch(LOOK_EVERY);
            loop {
                book.next().await;
                self.adopt_book().await;
            }
        });
        Ok(())
    }

    async fn reload_file(&self, is_asked: bool) {
        let due = {
            let file = &mut self.sources.lock().await.file;
            (file.has_changed() || is_asked).then(|| file.path.clone())
        };
        let Some(path) = due.flatten() else { return };
        let read = parse_in_background(move || {
            CampaignFile::read(&path).map_err(|error| error.to_string())
        })
        .await;
        let read = read.and_then(|file| self.check_inputs(&file.campaigns).map(|()| file));
        let sources = &mut *self.sources.lock().await;
        match read {
            Ok(file) => {
                self.warnings(&file.campaigns).iter().for_each(|it| tracing::warn!("{it}"));
                (sources.file, sources.error) = (file, None);
                match sources.submitted() {
                    Some(_) => tracing::warn!(
                        "the campaign file has changed, but submitted campaigns hide it"
                    ),
                    None => tracing::info!("the campaign file is read again"),
                }
                self.apply(sources);
            }
            Err(error) => {
                tracing::error!("the campaigns stay as they were: {error}");
                sources.error = Some(error);
            }
        }
    }

    pub(crate) async fn catch_up(self: &Arc<Self>) -> Result<InForce> {
        self.models.read().await?;
        self.adopt_models().await;
        self.refresh().await?;
        self.parse_submitted().await;
        self.renew_all().await;
        let campaigns = self.bidder.campaigns();
        Ok(InForce { campaigns: campaigns.len(), warnings: self.warnings(&campaigns) })
    }

    pub(crate) async fn is_paused_in_text(self: &Arc<Self>, id: &str) -> Result<Option<bool>> {
        self.refresh().await?;
        // It may be in a text that is still being parsed.
        if self.bidder.campaigns().is_paused(id).is_none() {
            self.parse_submitted().await;
        }
        Ok(self.bidder.campaigns().is_paused(id))
    }

    async fn refresh(self: &Arc<Self>) -> Result<()> {
        self.book.read().await?;
        self.adopt_book().await;
        Ok(())
    }

    /// Takes the last book that was read. Its pauses count at once, also for the campaigns that it is
    /// about to replace.
    async fn adopt_book(self: &Arc<Self>) {
        let sources = &mut *self.sources.lock().await;
        let book = self.book.cached();
        if sources.book.as_ref().is_some_and(|known| known.version == book.version) {
            return;
        }
        if sources.parsed.take_if(|_| book.submitted.is_none()).is_some() {
            sources.error = None;
        }
        sources.book = Some(book);
        self.apply(sources);
        let bidding = self.clone();
        tokio::spawn(async move { bidding.parse_submitted().await });
    }

    /// Returns once the book's text is in force, or a newer one's has come.
    async fn parse_submitted(&self) {
        let _turn = self.parsing.lock().await;
        let unparsed = {
            let sources = self.sources.lock().await;
            let parsed = sources.parsed.as_ref().map(|(text, _)| text);
            sources.submitted().filter(|text| Some(*text) != parsed).cloned()
        };
        let Some(submitted) = unparsed else { return };
        let parsed = parse(submitted.clone()).await;
        let sources = &mut *self.sources.lock().await;
        if sources.submitted() == Some(&submitted) {
            // A newer node may take what this one cannot read. Older campaigns could overspend.
            sources.error = parsed.as_ref().err().cloned();
            if let Some(error) = &sources.error {
                tracing::error!(
                    "this node makes no bids, as it cannot read the campaigns: {error}"
                );
            }
            sources.parsed = Some((submitted, parsed.unwrap_or_default()));
            self.apply(sources);
        }
    }

    fn apply(&self, sources: &Sources) {
        let (old, paused) =
            (self.bidder.campaigns(), sources.book.as_ref().map(|it| &it.paused[..]));
        self.bidder.set_campaigns(sources.in_force().clone(), paused.unwrap_or_default());
        // Else the last bid to use them would have to free them.
        tokio::spawn(async move {
            sleep(LOOK_EVERY).await;
            tokio::task::spawn_blocking(|| drop(old));
        });
    }

    fn warnings(&self, campaigns: &Campaigns) -> Vec<String> {
        let mut warnings = self.model_faults(campaigns);
        warnings.extend(campaigns.warnings(&self.bidder.known_features()));
        warnings.truncate(MAX_WARNINGS);
        warnings
    }

    pub(crate) async fn list(&self) -> Value {
        let sources = self.sources.lock().await;
        let mut list = self.bidder.list(self.node.clock().wall_ms());
        list["source"] = json!(if sources.parsed.is_some() { "submitted" } else { "file" });
        list["error"] = json!(
            sources.error.clone().or_else(|| self.model_faults(&self.bidder.campaigns()).pop())
        );
        list
    }
}

async fn parse(Submitted { file, text }: Submitted) -> Result<Arc<Campaigns>, String> {
    let parsing = move || Campaigns::parse(&file, &text).map_err(|error| error.abridged());
    parse_in_background(parsing).await.map(Arc::new)
}

pub(crate) async fn parse_in_background<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    in_background("campaigns", work).await.map_err(|error| error.to_string())?
}

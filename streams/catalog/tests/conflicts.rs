//! Edits from several processes, which each know only the catalog.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use roost_backend::{Backend, Document};
use roost_catalog::{CatalogEditor, Submission};
use roost_embedded::open_in_memory;
use roost_failure::{Failure, Kind};
use roost_jsflow::TaskSet;
use roost_model::{Layout, SystemClock};
use roost_streams_model::tasks::{Catalog, FlinkJobSettings, Life, OnFlink, Submitted};
use roost_streams_model::workers::Worker;

/// All these tasks write the same feature, so no two may run.
fn text(name: &str) -> String {
    format!(
        r#"register task {name} {{ window("views", range 1 hour, every event) -> group by u = $.user into {{user: u, value: count($)}} -> tofeature("seen"); }}"#
    )
}

fn submission(name: &str) -> Submission {
    let set = TaskSet::parse(&[("t.jsflow".into(), text(name))]).unwrap();
    Submission { tasks: set.tasks().to_vec(), streams: Vec::new(), history: Vec::new() }
}

fn on_flink(name: &str) -> OnFlink {
    let life = Life { created_ms: 1, submitted_ms: 1, cutover: None };
    let (url, jar, callback, job) = Default::default();
    OnFlink {
        task: Submitted { name: name.into(), file: "t.jsflow".into(), text: text(name), life },
        terms: FlinkJobSettings { url, jar, callback, parallelism: None, checkpoint_ms: 100 },
        job,
    }
}

fn editors() -> [CatalogEditor; 2] {
    let backend: Arc<dyn Backend> = open_in_memory(&Layout::default());
    [(); 2].map(|()| CatalogEditor::new(backend.lane(), Arc::new(SystemClock), TaskSet::default()))
}

#[tokio::test]
async fn a_task_that_was_checked_for_flink_is_refused_if_a_rival_came_in_between() {
    let [admin, node] = editors();
    node.check_for_flink(&submission("A")).await.unwrap();
    node.submit(&submission("B")).await.unwrap();
    let refusal = admin.put_on_flink(&[(None, &on_flink("A"))]).await.unwrap_err();
    assert!(refusal.kind == Kind::Conflict && refusal.message.contains("seen"), "{refusal}");
    assert_eq!(admin.read().await.unwrap().on_flink, []);
}

#[tokio::test]
async fn a_task_moves_to_flink_under_its_own_name_and_then_keeps_rivals_out() {
    let [admin, node] = editors();
    let version = node.submit(&submission("A")).await.unwrap();
    assert_eq!(node.submit(&submission("A")).await, Ok(version), "it has not changed");
    admin.put_on_flink(&[(None, &on_flink("A"))]).await.unwrap();
    for name in ["A", "B"] {
        assert_eq!(node.submit(&submission(name)).await.unwrap_err().kind, Kind::Conflict);
    }
    admin.remove_from_flink("A").await.unwrap();
    assert!(node.submit(&submission("B")).await.unwrap() > version);
}

#[tokio::test]
async fn a_displaced_task_is_refused_unchanged_and_keeps_its_life_once_mended() {
    let backend: Arc<dyn Backend> = open_in_memory(&Layout::default());
    let store = |catalog: &mut Catalog| {
        catalog.tasks = ["A", "B"].map(|name| on_flink(name).task).into();
        Ok::<_, Failure>(())
    };
    Document::new(backend.clone(), Arc::new(SystemClock)).edit(store).await.unwrap();

    let node = CatalogEditor::new(backend, Arc::new(SystemClock), TaskSet::default());
    assert_eq!(node.submit(&submission("B")).await.unwrap_err().kind, Kind::Conflict);
    let harmless = text("B").replace("seen", "other");
    let set = TaskSet::parse(&[("t.jsflow".into(), harmless)]).unwrap();
    node.submit(&Submission {
        tasks: set.tasks().to_vec(),
        streams: Vec::new(),
        history: Vec::new(),
    })
    .await
    .unwrap();
    assert_eq!(node.read().await.unwrap().tasks[1].life.created_ms, 1);
}

#[test]
fn only_a_changed_query_is_compiled_again() {
    let [editor, _] = editors();
    let compiled = |second: &str| {
        let queries =
            [("a", "SELECT n FROM x"), ("b", second)].map(|(id, sql)| (id.into(), sql.into()));
        let worker = Worker { name: "w".into(), queries: queries.into(), ..Worker::default() };
        editor
            .parse(&Catalog { workers: vec![worker], ..Catalog::default() })
            .workers
            .remove(0)
            .queries
    };
    let (old, new) = (compiled("SELECT n FROM y"), compiled("SELECT n FROM z"));
    assert_eq!([0, 1].map(|at| Arc::ptr_eq(&old[at], &new[at])), [true, false]);
}

//! The one suite that every backend passes. Each case gets an empty backend.

mod bookings;
mod checkpoints;
mod control;
mod documents;
mod draws;
mod erasure;
mod master;
mod queue;
mod roster;
mod subscriptions;
mod topics;
mod watermarks;
mod wins;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use roost_backend::Backend;
use roost_embedded::{open_embedded, open_in_memory};
use roost_redis::RedisOptions;

use crate::data::layout;
use crate::servers::{Server, open, with_documented_acl};

macro_rules! suite {
    ($($part:ident::$case:ident,)+) => {
        $(mod $case {
            use super::*;

            #[test]
            fn in_memory() {
                $part::$case(&*open_in_memory(&layout())).now_or_never().expect("nothing waits");
            }

            #[tokio::test]
            async fn on_files() {
                let folder = tempfile::tempdir().unwrap();
                $part::$case(&*open_embedded(folder.path(), &layout()).unwrap()).await;
            }

            #[tokio::test]
            async fn on_redis() {
                let (_server, options) = with_documented_acl().await;
                $part::$case(&*open(&options).await).await;
            }

            #[tokio::test]
            async fn on_kvrocks() {
                let server = Server::start_kvrocks("").await;
                $part::$case(&*server.open().await).await;
            }
        })+

        /// Runs all cases on one deployment, each under a key prefix of its own.
        pub async fn run_all(options: &RedisOptions) {
            // In one function, the futures of all cases would overflow a debug build's stack.
            type Case = for<'a> fn(&'a dyn Backend) -> LocalBoxFuture<'a, ()>;
            let cases: &[(&str, Case)] = &[$((stringify!($case), |it| Box::pin($part::$case(it))),)+];
            for (name, case) in cases {
                let key_prefix = name.to_string();
                case(&*open(&RedisOptions { key_prefix, ..options.clone() }).await).await;
            }
        }
    };
}

suite! {
    queue::fences_only_rise,
    queue::the_queue_keeps_the_newest_version,
    queue::a_fenced_claim_is_left_out,
    queue::batches_go_in_order,
    queue::a_lost_fence_is_a_gap,
    queue::a_batch_for_the_wrong_shard_is_refused,
    queue::a_write_during_a_flush_stays,
    queue::scans_keep_to_their_span,
    queue::large_calls_and_values_come_in_pages,
    master::the_master_keeps_the_newest_version,
    master::a_lower_term_is_deposed,
    master::replicated_changes_follow_the_sequence,
    master::only_dead_records_are_collected,
    master::a_flush_moves_each_shard_in_steps,
    control::one_contender_seizes_the_lead,
    control::the_table_changes_by_compare_and_set,
    control::lanes_share_their_data,
    roster::a_lease_keeps_its_highest_beat,
    roster::a_revoked_lease_never_renews,
    roster::forgetting_drops_the_batch_numbers,
    topics::events_are_appended_once,
    topics::appends_are_fenced_and_answered_in_order,
    topics::trimming_keeps_the_offsets,
    topics::long_partitions_come_in_pages,
    topics::heads_are_each_slots_last_offset,
    topics::a_bundle_is_trimmed_whole_and_a_call_trims_only_so_many,
    topics::a_stretch_tells_trimmed_offsets_from_hidden_ones,
    topics::outlines_add_up_to_the_size,
    topics::a_capped_append_is_refused_until_there_is_room,
    subscriptions::one_writer_of_cursors_wins,
    subscriptions::only_changed_cursors_are_read,
    subscriptions::cursors_that_were_lost_are_read_whole,
    documents::a_document_changes_by_compare_and_set,
    documents::documents_change_apart,
    documents::the_largest_book_fits,
    checkpoints::a_former_owner_writes_no_part_of_a_checkpoint,
    checkpoints::holds_come_by_slot,
    watermarks::watermarks_only_rise,
    watermarks::forgetting_watermarks_spares_other_tasks,
    erasure::erasing_hides_what_was_received_by_then,
    erasure::erasing_refuses_what_happened_or_was_caused_by_then,
    erasure::an_erased_user_has_their_latest_time,
    erasure::only_the_owner_of_the_users_slot_erases,
    erasure::a_read_goes_on_past_hidden_pages,
    erasure::trimming_drops_hidden_events_and_their_ids,
    bookings::a_bid_is_booked_once_and_answered_in_order,
    bookings::a_price_may_follow_an_unpriced_booking_but_not_lead_it,
    bookings::each_kind_of_unpriced_booking_has_its_count,
    bookings::sums_are_exact_and_stop_at_their_limit,
    bookings::marks_go_an_hour_after_their_expiry,
    bookings::a_call_drops_only_so_many_marks,
    bookings::spend_adds_up_by_hour_and_for_a_lifetime,
    bookings::a_lifetime_is_opened_only_once,
    bookings::many_accounts_are_listed_in_order,
    bookings::a_malformed_name_refuses_the_whole_call,
    wins::a_win_holds_its_price_once_until_it_is_billed,
    wins::a_win_is_no_spend_and_holds_on_its_own_day_until_it_expires,
    wins::a_win_that_is_never_billed_stays_in_its_lifetime,
    wins::a_call_drops_only_so_many_wins,
    wins::the_ledger_tells_its_hosts_time,
    draws::a_draw_gets_half_of_what_is_left,
    draws::spend_counts_and_what_passes_the_budget_is_excess,
    draws::a_pace_frees_the_budget_from_the_first_draw,
    draws::a_pace_is_soft_by_one_bid,
    draws::an_idle_holder_yields_to_one_that_goes_without,
    draws::holds_are_for_the_two_newest_days,
    draws::a_lifetime_counts_the_spend_wins_and_holds_of_every_day,
    draws::each_day_paces_what_is_left_of_a_lifetime,
    draws::a_heartbeat_keeps_holds_in_every_shard,
    draws::a_late_copy_changes_nothing,
    draws::many_draws_are_answered_in_order,
    draws::large_amounts_come_back_as_given,
}

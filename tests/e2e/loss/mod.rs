//! Nothing is lost by default. An episode pairs what a user does with a fault at the worst moment, and writes down
//! what must exist afterwards. Each is a test here, and a fault of the fault run.

mod claimants;
mod collector;
mod deletions;
mod handover;
mod ledger;
mod making_room;
mod outside;
mod replacements;
mod retention;
mod scene;
mod secrets;
mod slips;
mod strays;
mod unknown;
mod vanished;

pub use ledger::Ledger;
pub use scene::{Scene, config_map, configure};

use crate::harness::{Api, Monitors, World};

pub struct Episode {
    pub name: &'static str,
    pub play: fn(&Scene<'_>),
    pub kills_hosts: bool,
}

macro_rules! episodes {
    ($($module:ident::$name:ident $(: $kills:ident)?,)*) => {
        pub const EPISODES: &[Episode] =
            &[$(Episode { name: stringify!($name), play: $module::$name, kills_hosts: !stringify!($($kills)?).is_empty() }),*];
        $(
            #[test]
            fn $name() {
                alone($module::$name);
            }
        )*
    };
}

episodes! {
    deletions::an_orphan_deletion_during_an_update_removes_nothing,
    deletions::an_orphan_deletion_during_an_adoption_removes_nothing,
    deletions::an_orphan_deletion_behind_a_late_watch_removes_nothing,
    deletions::a_host_that_was_down_tells_an_orphan_deletion_from_the_others: kills,
    deletions::a_namesake_prunes_no_orphan,
    deletions::a_reference_whose_watch_is_down_is_not_missing,
    deletions::a_miss_behind_a_stalled_watch_prunes_nothing,
    deletions::a_dependent_in_a_version_that_is_not_served_goes_with_its_parent,
    retention::an_annotation_retains_while_the_parent_is_paused_or_failing,
    retention::an_instruction_retains_although_the_object_is_not_written,
    retention::an_annotation_on_the_dependent_overtakes_its_deletion,
    retention::an_annotation_on_the_parent_counts_behind_a_late_watch,
    retention::a_misspelt_annotation_is_reported_and_protects,
    replacements::a_field_that_a_controller_filled_in_replaces_nothing,
    replacements::ignored_values_survive_a_crash_between_deletion_and_creation: kills,
    replacements::a_stateful_set_is_replaced_without_its_pods,
    outside::a_failed_creation_claims_nothing,
    outside::a_creation_with_no_answer_claims_only_what_it_sent,
    outside::a_copied_finalizer_claims_nothing,
    outside::one_resource_has_one_parent,
    outside::a_refused_adoption_deletes_nothing,
    outside::a_parent_stays_until_its_resource_is_gone,
}

fn alone(play: fn(&Scene<'_>)) {
    let (hosts, monitors, ledger) = ([World::on(Api::collecting())], Monitors::start(), Ledger::default());
    configure(&hosts[0], &monitors);
    let scene = Scene { hosts: &hosts, flags: &[], monitors: &monitors, ledger: &ledger, name: "it".into() };
    scene.start_hosts();
    scene.play(play);
}

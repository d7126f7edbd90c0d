//! Tables that were emptied, replaced or made by someone else.

use super::*;

const COLUMNS: &str = "`id` BIGINT NOT NULL, `at` BIGINT, `note` STRING, `_sink_sequence` BIGINT";
const SEQUENCE: &str = r#", "function_column.sequence_col" = "_sink_sequence""#;

fn create_by_hand<const STAND_IN: bool>(cluster: &Cluster<STAND_IN>, columns: &str, more: &str) {
    cluster.sql(&format!(
        r#"CREATE TABLE {{t}} ({columns}) UNIQUE KEY(`id`) DISTRIBUTED BY HASH(`id`) BUCKETS 1
           PROPERTIES ("replication_num" = "1"{more})"#
    ));
}

#[test]
fn the_same_window_refills_a_dropped_truncated_or_reloaded_table() {
    let rig = Rig::<AnyCluster>::holding(&rows(0..30, "a"));
    let all = window(0, 1, &rows(0..30, "a"), &[]);
    for statement in ["DROP TABLE {t}", "TRUNCATE TABLE {t}"] {
        rig.destination.sql(statement);
        assert_eq!(rig.destination.held(), Held::Nothing);
        assert_eq!(rig.resume(&all).unwrap().loaded().rows_loaded, 30);
        assert_eq!(rig.destination.rows(), rows(0..30, "a"));
    }
    assert_eq!(reload(&rig, &all).unwrap().loaded().rows_loaded, 30);
    assert_eq!(rig.destination.rows(), rows(0..30, "a"));
}

#[test]
fn a_table_emptied_by_its_own_deletes_keeps_its_snapshot() {
    let rig = Rig::<AnyCluster>::holding(&rows(0..3, "a"));
    rig.deliver(&window(1, 2, &[], &rows(0..3, ""))).unwrap();
    assert_eq!((rig.destination.held(), rig.destination.rows()), (Held::Snapshot(at(2)), vec![]));
}

#[test]
fn sequence_values_never_go_down() {
    let rig = Rig::<AnyCluster>::empty();
    let sequence = || rig.destination.sql("SELECT `_sink_sequence` FROM {t}")[0][0].clone();
    rig.deliver(&window(0, 9, &rows([0], "a"), &[])).unwrap();
    assert_eq!(sequence(), 9);
    reload(&rig, &window(0, 2, &rows([0], "b"), &[])).unwrap();
    assert_eq!(sequence(), 10);
    rig.deliver(&window(2, 3, &rows([0], "c"), &[]).with_sequence(500)).unwrap();
    assert_eq!(sequence(), 500);
    rig.deliver(&window(3, 4, &rows([0], "d"), &[])).unwrap();
    assert_eq!(rig.destination.rows(), rows([0], "d"));
}

#[test]
fn rows_without_a_record_are_unknown() {
    let rig = Rig::<StandIn>::holding(&rows(0..3, "a"));
    rig.destination.sql("DROP TABLE table_sink_state");
    assert_eq!(rig.destination.held(), Held::Unknown);
    assert!(matches!(rig.deliver(&window(0, 2, &[], &[])), Err(SinkError::Diverged { .. })));
    assert_eq!(rig.destination.rows(), rows(0..3, "a"));
}

#[test]
fn a_table_made_by_hand_is_used_but_inherits_no_record() {
    let rig = Rig::<AnyCluster>::holding(&[]);
    rig.destination.drop_table();
    create_by_hand(&rig.destination, COLUMNS, SEQUENCE);
    assert_eq!(rig.destination.held(), Held::Nothing);
    rig.resume(&window(0, 2, &rows(0..3, "a"), &[])).unwrap();
    rig.deliver(&window(2, 3, &[], &rows([0], ""))).unwrap();
    assert_eq!(rig.destination.rows(), rows(1..3, "a"));
}

#[test]
fn a_misfit_is_named_and_replaced_only_by_a_reload() {
    let with = |from, to| COLUMNS.replace(from, to);
    for (columns, properties, difference) in [
        (with("STRING", "VARCHAR(9)"), SEQUENCE, "column note is VARCHAR(9), not STRING"),
        (with("STRING", "STRING NOT NULL"), SEQUENCE, "column note does not take nulls"),
        (with("STRING", "STRING, `more` INT NOT NULL"), SEQUENCE, "column more is not expected"),
        (with("`note`", "`Note`"), SEQUENCE, "column note is missing"),
        (COLUMNS.to_owned(), "", "its sequence column is not _sink_sequence"),
    ] {
        let (rig, all) = (Rig::<AnyCluster>::empty(), window(0, 1, &rows(0..3, "a"), &[]));
        create_by_hand(&rig.destination, &columns, properties);
        let error = rig.deliver(&all).unwrap_err();
        assert!(matches!(error, SinkError::Misfit { .. }), "{error}");
        assert_says(&error, difference);
        assert!(rig.destination.stand_in.iter().all(|doris| doris.loads().is_empty()));
        reload(&rig, &all).unwrap();
        assert_eq!(rig.destination.rows(), rows(0..3, "a"));
    }
}

#[test]
fn a_load_creates_its_database_and_a_probe_does_not() {
    let doris = Doris::start();
    let url = doris.url().replace("/web", "/fresh?replicas=1&table_prefix=");
    assert_eq!(block_on(sink_at(&url).probe(&table())).unwrap(), Held::Nothing);
    assert!(doris.sql("SHOW TABLES FROM fresh").is_err());
    for (prefix, count) in [("eu_", 2), ("us_", 3)] {
        let all = window(0, 1, &rows(0..count, "a"), &[]);
        deliver_to(&sink_at(&format!("{url}{prefix}")), &all).unwrap();
        let stored = doris.sql(&format!("SELECT id FROM fresh.{prefix}t")).unwrap();
        assert_eq!(stored.len() as i64, count);
    }
}

#[test]
fn too_many_replicas_are_explained() {
    let doris = Doris::start();
    let sink = sink_at(&format!("{}?replicas=9", doris.url()));
    assert_says(&deliver_to(&sink, &window(0, 1, &[], &[])).unwrap_err(), "set replicas");
}

#[test]
fn a_user_who_may_not_alter_is_shown_the_statement() {
    let rig = Rig::<StandIn>::holding(&rows(0..3, "a"));
    let (cluster, wide) = (&rig.destination, wide_window(2, 0, 2, &rows(0..2, "b")));
    let loads = cluster.doris().loads().len();
    cluster.doris().deny_alter(true);
    let statement = statement_in(reload(&rig, &wide).unwrap_err());
    assert_eq!(
        statement,
        "ALTER TABLE `web`.`t` ADD COLUMN (`tag` STRING NULL, `rank` BIGINT NULL);"
    );
    assert_eq!((cluster.doris().loads().len(), cluster.rows()), (loads, rows(0..3, "a")));

    cluster.doris().deny_alter(false);
    cluster.sql(&statement);
    cluster.doris().deny_alter(true);
    reload(&rig, &wide).unwrap();
    assert_eq!(cluster.tags(), tags(["b0", "b1"]));
}

#[test]
fn a_column_of_the_users_own_is_renamed_and_then_stays() {
    for column in ["`tag` STRING", "`Tag` INT", "`tag` STRING DEFAULT 'mine', `rank` BIGINT"] {
        let rig = Rig::<AnyCluster>::holding(&rows(0..3, "a"));
        let (cluster, wide) = (&rig.destination, wide_window(2, 0, 2, &rows(0..2, "b")));
        cluster.sql(&format!("ALTER TABLE {{t}} ADD COLUMN ({column})"));
        let statements = statement_in(reload(&rig, &wide).unwrap_err());
        assert_eq!(cluster.rows(), rows(0..3, "a"));
        for statement in statements.split_terminator(';') {
            cluster.sql(statement);
        }
        reload(&rig, &wide).unwrap();
        assert_eq!(cluster.tags(), tags(["b0", "b1"]));
        assert_eq!(cluster.sql("SELECT `own_tag` FROM {t}").len(), 2);
    }
}

#[test]
fn an_empty_table_made_by_hand_with_the_added_columns_fits() {
    let rig = Rig::<AnyCluster>::empty();
    create_by_hand(&rig.destination, &format!("{COLUMNS}, `tag` STRING, `rank` BIGINT"), SEQUENCE);
    rig.deliver(&wide_window(2, 0, 1, &rows([0], "a"))).unwrap();
    rig.deliver(&wide_window(2, 1, 2, &rows([1], "b"))).unwrap();
    assert_eq!(rig.destination.tags(), tags(["a0", "b1"]));
}

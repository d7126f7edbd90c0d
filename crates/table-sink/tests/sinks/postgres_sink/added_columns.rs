//! Tables that gain columns: what stays, and what the sink refuses.

use super::*;

fn loaded_before_the_columns() -> Database {
    let db = Database::create();
    db.deliver(&window(0, 1, &rows(0..3, "a"), &[])).unwrap();
    db
}

fn whole() -> Window {
    wide_window(2, 0, 2, &rows(0..2, "b"))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reload_alters_the_table_and_keeps_views_and_other_columns() {
    let db = loaded_before_the_columns();
    db.query("CREATE VIEW notes AS SELECT note FROM t; ALTER TABLE t ADD mine int DEFAULT 7");
    db.reload(&whole()).unwrap();
    assert_eq!(db.query("TABLE notes"), ["b", "b"]);
    assert_eq!(db.query("TABLE t ORDER BY id"), ["0|0|b|7|b0|0", "1|1|b|7|b1|1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_column_of_the_users_own_is_refused_until_it_is_renamed() {
    for columns in ["tag text", "tag int", "tag text DEFAULT 'mine', ADD rank bigint"] {
        let db = loaded_before_the_columns();
        db.query(&format!("ALTER TABLE t ADD {columns}"));
        let statement = statement_in(block_on(db.sink.probe(whole().table())).unwrap_err());
        assert!(
            statement.starts_with(r#"ALTER TABLE "public"."t" RENAME COLUMN "tag" TO "own_tag";"#)
        );
        assert_eq!(statement_in(db.reload(&whole()).unwrap_err()), statement);
        assert_eq!(db.rows(), rows(0..3, "a"));
        db.query(&statement);
        db.reload(&whole()).unwrap();
        assert_eq!(db.tags(), tags(["b0", "b1"]));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_that_may_not_alter_is_shown_the_statement() {
    let owner = loaded_before_the_columns();
    owner.query(
        "CREATE ROLE writer LOGIN;
         GRANT SELECT, INSERT, UPDATE, DELETE ON t, table_sink_snapshots TO writer",
    );
    let writer = Database::at(owner.url.replace("//postgres:", "//writer:"));
    let error = block_on(writer.sink.probe(whole().table())).unwrap_err();
    let message = error.to_string().replace(writer.sink.destination(), "DB");
    insta::assert_snapshot!(message, @r#"table t in DB lacks new columns, which the sink cannot add (the user does not own the table); have its owner run this, and try again: ALTER TABLE "public"."t" ADD COLUMN "tag" text, ADD COLUMN "rank" bigint;"#);
    owner.query(&statement_in(error));
    writer.reload(&whole()).unwrap();
    writer.deliver(&wide_window(2, 2, 3, &rows([2], "c"))).unwrap();
    assert_eq!(owner.tags(), tags(["b0", "b1", "c2"]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_empty_table_made_by_hand_with_all_columns_fits() {
    let db = Database::create();
    db.query("CREATE TABLE t (id int8 PRIMARY KEY, at int8, note text, tag text, rank int8)");
    db.deliver(&whole()).unwrap();
    db.deliver(&wide_window(2, 2, 3, &rows([2], "c"))).unwrap();
    assert_eq!(db.tags(), tags(["b0", "b1", "c2"]));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_reload_mends_a_dropped_column_and_lost_records() {
    let db = Database::create();
    db.deliver(&whole()).unwrap();
    db.query("CREATE VIEW notes AS SELECT note FROM t; ALTER TABLE t DROP tag");
    let probe = || block_on(db.sink.probe(whole().table()));
    assert!(matches!(probe(), Err(SinkError::Misfit { .. })));
    db.reload(&whole()).unwrap();
    db.query("DROP TABLE table_sink_snapshots");
    assert_eq!(probe().unwrap(), Held::Unknown);
    db.reload(&whole()).unwrap();
    assert_eq!((probe().unwrap(), db.tags()), (Held::Snapshot(at(2)), tags(["b0", "b1"])));
}

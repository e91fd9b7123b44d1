package db

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

// What keeps PostgreSQL's plans good when its statistics are not.

// Work tables grow from empty to millions of rows faster than their statistics do, and a plan made
// for an empty table would be kept. Each of these statements has an obvious index: insist on it.
var lookupSettings = localSettings("enable_seqscan=off enable_bitmapscan=off enable_hashjoin=off enable_mergejoin=off enable_sort=off " +
	"enable_incremental_sort=off enable_memoize=off cpu_tuple_cost=1 random_page_cost=1 jit=off plan_cache_mode=force_generic_plan")

var listSettings = localSettings("jit=off random_page_cost=1.1 plan_cache_mode=force_custom_plan max_parallel_workers_per_gather=0 statement_timeout=60s")

// localSettings makes one statement of name=value pairs, which hold until the transaction ends.
func localSettings(pairs string) Statement {
	var calls []string
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		calls = append(calls, fmt.Sprintf("set_config('%s', '%s', true)", name, value))
	}
	return Query("SELECT " + strings.Join(calls, ", "))
}

var (
	lookupJoin = regexp.MustCompile(`== (\w+\.\w+)`)
	lookupList = regexp.MustCompile(`IN (\(SELECT \w+ FROM input\))`)
)

// asLookups leaves the planner no way to join a table but by its index. Given a plain join and
// a table that was empty when last analysed, it would scan that table for each statement.
// With =, the planner also ignores the joined column in ORDER BY, and may then walk the primary key instead.
func asLookups(sql string) string {
	return lookupList.ReplaceAllString(lookupJoin.ReplaceAllString(sql, "= ANY(ARRAY[$1])"), "= ANY(ARRAY$1)")
}

// The log's tables, if they were nearly empty when last analysed and have grown since. Their size shows that at once,
// except for the rows of a commit that was under way then.
const outgrownSQL = `SELECT oid::regclass::text FROM pg_class
	WHERE relname IN ('events', 'deliveries', 'attempts', 'delivery_labels', 'event_labels') AND relnamespace = $1::text::regnamespace
	AND reltuples BETWEEN 0 AND 100 AND (pg_relation_size(oid) > (2 * relpages + 8) * 8192::bigint OR pg_stat_get_mod_since_analyze(oid) > 1000)`

// AnalyzeOutgrown replaces statistics under which lookups scan a whole table. Autovacuum would take up to a minute.
func (d DB) AnalyzeOutgrown(ctx context.Context) error {
	p, ok := d.driver.(*postgres)
	if !ok {
		return nil
	}
	var tables []string
	if err := d.Read(ctx, "look for outgrown statistics", Collect(Query(outgrownSQL, p.schema.quoted), &tables)); err != nil || len(tables) == 0 {
		return err
	}
	return d.Write(ctx, "analyse the log", Query("ANALYZE (SKIP_LOCKED) "+strings.Join(tables, ", ")))
}

package store

import (
	"context"
	"regexp"
	"strings"
)

// What keeps PostgreSQL's plans good when its statistics are not.

// Work tables grow from empty to millions of rows faster than their statistics do, and a plan made
// for an empty table would be kept. Each of these statements has an obvious index: insist on it.
const workSettings = `SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
	SET enable_mergejoin = off; SET enable_sort = off; SET enable_incremental_sort = off; SET enable_memoize = off;
	SET cpu_tuple_cost = 1; SET random_page_cost = 1;
	SET jit = off; SET plan_cache_mode = force_generic_plan; SET idle_in_transaction_session_timeout = '15s'`

const browseSettings = `SET jit = off; SET random_page_cost = 1.1; SET plan_cache_mode = force_custom_plan;
	SET max_parallel_workers_per_gather = 0; SET statement_timeout = '60s'`

var (
	lookupJoin = regexp.MustCompile(`== (\w+\.\w+)`)
	lookupList = regexp.MustCompile(`IN (\(SELECT \w+ FROM input\))`)
)

// asLookups leaves the planner no way to join a table to the input but by its index. Given a plain join
// and a table that was empty when last analysed, it would scan the table and look through the input.
func asLookups(sql string) string {
	return lookupList.ReplaceAllString(lookupJoin.ReplaceAllString(sql, "= ANY(ARRAY[$1])"), "= ANY(ARRAY$1)")
}

// The log's tables, if they were nearly empty when last analysed and have grown since.
const outgrownSQL = `SELECT oid::regclass::text FROM pg_class
	WHERE relname IN ('events', 'deliveries', 'attempts', 'delivery_labels') AND relnamespace = $1::text::regnamespace
	AND reltuples BETWEEN 0 AND 100 AND pg_relation_size(oid) > (2 * relpages + 8) * 8192::bigint`

// AnalyzeOutgrown replaces statistics under which lookups scan a whole table. Autovacuum would take up to a minute.
func (s *Store) AnalyzeOutgrown(ctx context.Context) error {
	p, ok := s.db.(*postgres)
	if !ok {
		return nil
	}
	var tables []string
	if err := s.db.read(ctx, collect(query(outgrownSQL, p.schema.quoted), &tables)); err != nil || len(tables) == 0 {
		return err
	}
	return s.db.write(ctx, query("ANALYZE (SKIP_LOCKED) "+strings.Join(tables, ", ")))
}

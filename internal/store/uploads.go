package store

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"time"

	"github.com/recapito-dev/recapito/internal/store/db"
	"github.com/recapito-dev/recapito/wire"
)

// PutUpload stores a file's progress.
func (s *Config) PutUpload(ctx context.Context, tenant string, u wire.Upload) error {
	progress, err := json.Marshal(u.UploadProgress)
	if err != nil {
		return err
	}
	return s.db.Write(ctx, "note a file's progress", db.Query(`INSERT INTO uploads (tenant, id, first_line, progress, updated_at) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, id) DO UPDATE SET first_line = excluded.first_line, progress = excluded.progress, updated_at = excluded.updated_at`,
		tenant, u.ID, u.FirstLine, string(progress), u.UpdatedAt.Std()))
}

// Uploads lists uploads, all or those with one first line, the latest changed first.
func (s *Config) Uploads(ctx context.Context, tenant, firstLine string, beforeTime time.Time, beforeID string, limit int) (uploads []wire.Upload, err error) {
	var where conditions
	where.add("tenant = ? AND (updated_at, id) < (?, ?)", tenant, beforeTime, beforeID)
	if firstLine != "" {
		where.add("first_line = ?", firstLine)
	}
	err = s.db.Browse(ctx, "list uploads", db.Query(fmt.Sprintf("SELECT id, progress, updated_at FROM uploads%s ORDER BY updated_at DESC, id DESC LIMIT %d",
		where.clause(), limit), where.args...).Each(func(scan db.Scanner) error {
		var u wire.Upload
		var progress string
		if err := scan(&u.ID, &progress, (*time.Time)(&u.UpdatedAt)); err != nil {
			return err
		}
		err := json.Unmarshal([]byte(progress), &u.UploadProgress)
		uploads = append(uploads, u)
		return err
	}))
	return uploads, err
}

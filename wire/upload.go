package wire

// UploadProgress is how far a file of events has been sent. With it, a later run on any machine can
// tell the same file, mended or appended to, from another that begins alike.
type UploadProgress struct {
	Series    string `json:"series" doc:"The same for every version of one file."`
	Name      string `json:"name" doc:"A hash of the file's name."`
	Path      string `json:"path" doc:"A hash of its whole path."`
	FirstLine string `json:"firstLine" doc:"A hash of its first line."`
	LastLine  string `json:"lastLine" doc:"A hash of its last line, until that is sent."`
	Lines     int    `json:"lines" doc:"How many lines were sent."`
	Digest    string `json:"digest" doc:"A hash of all of those."`
}

// Upload is a file's stored progress.
type Upload struct {
	ID string `json:"id"`
	UploadProgress
	UpdatedAt Time `json:"updatedAt"`
}

// UploadQuery chooses uploads.
type UploadQuery struct {
	PageQuery
	FirstLine string `query:"firstLine" doc:"Only those that were stored with this hash."`
}

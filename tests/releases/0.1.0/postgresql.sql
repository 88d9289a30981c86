CREATE TABLE datasets (
	position BIGSERIAL NOT NULL,
	id TEXT NOT NULL,
	idempotency_key TEXT,
	fingerprint TEXT,
	record TEXT NOT NULL,
	CONSTRAINT pk_datasets PRIMARY KEY (position),
	CONSTRAINT uq_datasets_id UNIQUE (id),
	CONSTRAINT uq_datasets_idempotency_key UNIQUE (idempotency_key)
);
CREATE TABLE models (
	position BIGSERIAL NOT NULL,
	id TEXT NOT NULL,
	idempotency_key TEXT,
	fingerprint TEXT,
	record TEXT NOT NULL,
	file BYTEA NOT NULL,
	CONSTRAINT pk_models PRIMARY KEY (position),
	CONSTRAINT uq_models_id UNIQUE (id),
	CONSTRAINT uq_models_idempotency_key UNIQUE (idempotency_key)
);
CREATE TABLE jobs (
	position BIGSERIAL NOT NULL,
	id TEXT NOT NULL,
	idempotency_key TEXT,
	fingerprint TEXT,
	kind TEXT NOT NULL,
	status TEXT NOT NULL,
	small BOOLEAN NOT NULL,
	stage TEXT NOT NULL,
	fraction DOUBLE PRECISION NOT NULL,
	tries INTEGER NOT NULL,
	spent DOUBLE PRECISION NOT NULL,
	due_at DOUBLE PRECISION NOT NULL,
	fencing_token TEXT,
	model_id TEXT,
	created_at DOUBLE PRECISION NOT NULL,
	started_at DOUBLE PRECISION,
	finished_at DOUBLE PRECISION,
	error TEXT,
	request TEXT NOT NULL,
	result TEXT,
	CONSTRAINT pk_jobs PRIMARY KEY (position),
	CONSTRAINT uq_jobs_id UNIQUE (id),
	CONSTRAINT uq_jobs_idempotency_key UNIQUE (idempotency_key)
);
CREATE INDEX ix_jobs_status ON jobs (status);
CREATE TABLE loose_files (
	key TEXT NOT NULL,
	sweep_at DOUBLE PRECISION NOT NULL,
	CONSTRAINT pk_loose_files PRIMARY KEY (key)
);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
CREATE TABLE aliases (
	position BIGSERIAL NOT NULL,
	id TEXT NOT NULL,
	idempotency_key TEXT,
	fingerprint TEXT,
	model_id TEXT NOT NULL,
	record TEXT NOT NULL,
	CONSTRAINT pk_aliases PRIMARY KEY (position),
	CONSTRAINT uq_aliases_id UNIQUE (id),
	CONSTRAINT uq_aliases_idempotency_key UNIQUE (idempotency_key),
	CONSTRAINT fk_aliases_model_id FOREIGN KEY(model_id) REFERENCES models (id)
);
CREATE INDEX ix_aliases_model_id ON aliases (model_id);
CREATE TABLE job_datasets (
	dataset_id TEXT NOT NULL,
	job_id TEXT NOT NULL,
	CONSTRAINT pk_job_datasets PRIMARY KEY (dataset_id, job_id),
	CONSTRAINT fk_job_datasets_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
CREATE TABLE prediction_files (
	job_id TEXT NOT NULL,
	model_id TEXT NOT NULL,
	dataset_id TEXT NOT NULL,
	key TEXT NOT NULL,
	CONSTRAINT pk_prediction_files PRIMARY KEY (job_id),
	CONSTRAINT fk_prediction_files_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);

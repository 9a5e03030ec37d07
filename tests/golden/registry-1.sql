-- A registry's database at schema 1, for SQLite and PostgreSQL. Its token is `khub_golden`.
CREATE TABLE migrations (number BIGINT PRIMARY KEY);
INSERT INTO migrations VALUES (1);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, name TEXT NOT NULL, scopes TEXT NOT NULL,
    created_at BIGINT NOT NULL, expires_at BIGINT NOT NULL, revoked_at BIGINT NOT NULL);
CREATE TABLE audit (
    id BIGINT PRIMARY KEY, at BIGINT NOT NULL, actor TEXT NOT NULL, token_id TEXT NOT NULL,
    address TEXT NOT NULL, action TEXT NOT NULL, subject TEXT NOT NULL, detail TEXT NOT NULL);
CREATE TABLE namespaces (owner_key TEXT PRIMARY KEY, name TEXT NOT NULL);
CREATE TABLE upstream_namespaces (
    owner_key TEXT PRIMARY KEY, overview TEXT NOT NULL, checked_at BIGINT NOT NULL);
CREATE TABLE repos (
    id TEXT PRIMARY KEY, type TEXT NOT NULL, repo_key TEXT NOT NULL, owner_key TEXT NOT NULL,
    name TEXT NOT NULL, private BIGINT NOT NULL, upstream_info TEXT NOT NULL,
    created_at BIGINT NOT NULL, modified_at BIGINT NOT NULL, checked_at BIGINT NOT NULL,
    generation BIGINT NOT NULL, UNIQUE (type, repo_key));
CREATE INDEX repos_by_owner ON repos (owner_key);
CREATE TABLE refs (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, ref TEXT NOT NULL,
    commit_id TEXT NOT NULL, PRIMARY KEY (repo_id, ref));
CREATE TABLE commits (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, id TEXT NOT NULL,
    parent TEXT NOT NULL, root TEXT NOT NULL, title TEXT NOT NULL, message TEXT NOT NULL,
    author TEXT NOT NULL, created_at BIGINT NOT NULL, PRIMARY KEY (repo_id, id));
CREATE TABLE folders (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, id TEXT NOT NULL,
    entries TEXT NOT NULL, PRIMARY KEY (repo_id, id));
CREATE TABLE contents (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, content_id TEXT NOT NULL,
    sha256 TEXT NOT NULL, git_id TEXT NOT NULL, size BIGINT NOT NULL, stored BIGINT NOT NULL,
    touched_at BIGINT NOT NULL, PRIMARY KEY (repo_id, content_id));
CREATE INDEX contents_by_hash ON contents (sha256);
CREATE TABLE pull_requests (
    repo_id TEXT NOT NULL REFERENCES repos ON DELETE CASCADE, number BIGINT NOT NULL,
    title TEXT NOT NULL, description TEXT NOT NULL, author TEXT NOT NULL, branch TEXT NOT NULL,
    base_commit TEXT NOT NULL, status TEXT NOT NULL, created_at BIGINT NOT NULL,
    PRIMARY KEY (repo_id, number));
INSERT INTO settings VALUES ('storage-id', '0123456789abcdef0123456789abcdef');
INSERT INTO settings VALUES ('upload-key', 'not-a-secret');
INSERT INTO tokens VALUES ('0dbd847390b2', '9730b25ab87f5e9c730098e905ce1b8f59696b2cda994e1bc010e31a4e3817d3', 'admin', 'admin', 1798204811705, 0, 0);
INSERT INTO audit VALUES (1, 1798204811705, 'operator', '', '', 'token.create', '0dbd847390b2', 'admin admin');
INSERT INTO audit VALUES (2, 1798204811729, 'admin', '0dbd847390b2', '127.0.0.1', 'namespace.create', 'acme', '');
INSERT INTO audit VALUES (3, 1798204811730, 'admin', '0dbd847390b2', '127.0.0.1', 'repo.create', 'kernels/acme/gelu', 'public');
INSERT INTO audit VALUES (4, 1798204811734, 'admin', '0dbd847390b2', '127.0.0.1', 'ref.create', 'kernels/acme/gelu', 'refs/heads/main b6f3c479dfb8b2c84212fdcf7935142c10cf1be3');
INSERT INTO audit VALUES (5, 1798204811745, 'admin', '0dbd847390b2', '127.0.0.1', 'ref.create', 'kernels/acme/gelu', 'refs/heads/v1 b6f3c479dfb8b2c84212fdcf7935142c10cf1be3');
INSERT INTO audit VALUES (6, 1798204811794, 'admin', '0dbd847390b2', '127.0.0.1', 'commit', 'kernels/acme/gelu', 'refs/heads/v1 6a03bb114022f0b73e9ca09f686a7c138a9553fd');
INSERT INTO audit VALUES (7, 1798204811838, 'admin', '0dbd847390b2', '127.0.0.1', 'pull-request.open', 'kernels/acme/gelu', 'refs/pr/1 refs/heads/v1');
INSERT INTO audit VALUES (8, 1798204811838, 'admin', '0dbd847390b2', '127.0.0.1', 'commit', 'kernels/acme/gelu', 'refs/pr/1 818a0528001b5874ebb459996c279730148f8542');
INSERT INTO namespaces VALUES ('acme', 'acme');
INSERT INTO repos VALUES ('980f30cbd6fc89aa298090a8', 'kernel', 'acme/gelu', 'acme', 'acme/gelu', 0, '', 1798204811730, 1798204811838, 0, 5);
INSERT INTO refs VALUES ('980f30cbd6fc89aa298090a8', 'refs/heads/main', 'b6f3c479dfb8b2c84212fdcf7935142c10cf1be3');
INSERT INTO refs VALUES ('980f30cbd6fc89aa298090a8', 'refs/heads/v1', '6a03bb114022f0b73e9ca09f686a7c138a9553fd');
INSERT INTO refs VALUES ('980f30cbd6fc89aa298090a8', 'refs/pr/1', '818a0528001b5874ebb459996c279730148f8542');
INSERT INTO commits VALUES ('980f30cbd6fc89aa298090a8', 'b6f3c479dfb8b2c84212fdcf7935142c10cf1be3', '', '4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945', 'Initial commit', '', 'admin', 1798204811734);
INSERT INTO commits VALUES ('980f30cbd6fc89aa298090a8', '6a03bb114022f0b73e9ca09f686a7c138a9553fd', 'b6f3c479dfb8b2c84212fdcf7935142c10cf1be3', 'bbe3c3b8f98462cc791d3db6ca018f0780902b0679b97d5da893b5b042305b61', 'Publish', '', 'admin', 1798204811794);
INSERT INTO commits VALUES ('980f30cbd6fc89aa298090a8', '818a0528001b5874ebb459996c279730148f8542', '6a03bb114022f0b73e9ca09f686a7c138a9553fd', 'a87893f2328847caa3291d1b4562de43ced60685530002950c9c701bcc7da730', 'Publish', '', 'admin', 1798204811838);
INSERT INTO folders VALUES ('980f30cbd6fc89aa298090a8', '4f53cda18c2baa0c0354bb5f9a3ecbe5ed12ab4d8e11ba873c2f11161202b945', '[]');
INSERT INTO folders VALUES ('980f30cbd6fc89aa298090a8', 'bbe3c3b8f98462cc791d3db6ca018f0780902b0679b97d5da893b5b042305b61', '[["build","0052649a69dd375ff88e504ce4d4d560fe0c8418c6eeb9eb550a1c417a99bf5f"]]');
INSERT INTO folders VALUES ('980f30cbd6fc89aa298090a8', '0052649a69dd375ff88e504ce4d4d560fe0c8418c6eeb9eb550a1c417a99bf5f', '[["torch-cpu","cd00ebf992a36c3e84039075d7618d070996e179e52dc445520a7600018e49d0"]]');
INSERT INTO folders VALUES ('980f30cbd6fc89aa298090a8', 'cd00ebf992a36c3e84039075d7618d070996e179e52dc445520a7600018e49d0', '[["__init__.py","7d4290a117a4ddcc11daae7ea675841033830c8f",6,null],["_ops.so","30e0d513cf67455a1b52d0a693f7b591ea455553",8,"0166a0dd57acdfe49ca3f6bcf2e3f9c1e04c40a1da50dd5aa939f22a238ae828"]]');
INSERT INTO folders VALUES ('980f30cbd6fc89aa298090a8', 'a87893f2328847caa3291d1b4562de43ced60685530002950c9c701bcc7da730', '[["build","0052649a69dd375ff88e504ce4d4d560fe0c8418c6eeb9eb550a1c417a99bf5f"],["copy.py","7d4290a117a4ddcc11daae7ea675841033830c8f",6,null]]');
INSERT INTO contents VALUES ('980f30cbd6fc89aa298090a8', '7d4290a117a4ddcc11daae7ea675841033830c8f', '9e26bf369911c45c243c684147b23fc9e1dcfcf257d299a1c632016a6fcd33f4', '7d4290a117a4ddcc11daae7ea675841033830c8f', 6, 1, 1798204811806);
INSERT INTO contents VALUES ('980f30cbd6fc89aa298090a8', '0166a0dd57acdfe49ca3f6bcf2e3f9c1e04c40a1da50dd5aa939f22a238ae828', '0166a0dd57acdfe49ca3f6bcf2e3f9c1e04c40a1da50dd5aa939f22a238ae828', 'e5aded184c9b9a542e1412ec720cd91ed7cee644', 8, 1, 1798204811762);
INSERT INTO pull_requests VALUES ('980f30cbd6fc89aa298090a8', 1, 'Publish', '', 'admin', 'refs/heads/v1', '6a03bb114022f0b73e9ca09f686a7c138a9553fd', 'open', 1798204811838);

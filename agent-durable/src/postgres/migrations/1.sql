-- One statement, so it is applied whole or not at all, and applying it again changes nothing.
DO $$
BEGIN
    -- Replicas that start together take turns. The key is "agentdur" in ASCII.
    PERFORM pg_advisory_xact_lock(x'6167656e74647572'::bigint);
    CREATE TABLE IF NOT EXISTS agent_migrations (version integer PRIMARY KEY);
    INSERT INTO agent_migrations VALUES (1) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN;
    END IF;

    -- The host's text is `bytea`, which takes NUL, sorts by bytes and does not depend on the database's encoding.
    -- The spare room lets an append update its row in place.
    CREATE TABLE agent_logs (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        tenant bytea NOT NULL,
        name bytea NOT NULL,
        state text NOT NULL,
        length bigint NOT NULL,
        updated_at timestamptz NOT NULL DEFAULT now(),
        UNIQUE (tenant, name)
    ) WITH (fillfactor = 70);
    CREATE INDEX agent_logs_by_state ON agent_logs (state, tenant, name);

    -- A token is random, and lets a writer that got no answer recognise its own row.
    CREATE TABLE agent_entries (
        log bigint NOT NULL,
        position bigint NOT NULL,
        token bytea NOT NULL,
        entry bytea NOT NULL,
        PRIMARY KEY (log, position)
    );
    -- A foreign key would do the same, and cost every append a look-up of the row that it has just written.
    CREATE FUNCTION agent_delete_entries() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $body$
    BEGIN
        DELETE FROM agent_entries WHERE log = OLD.id;
        RETURN NULL;
    END
    $body$;
    CREATE TRIGGER delete_entries AFTER DELETE ON agent_logs FOR EACH ROW EXECUTE FUNCTION agent_delete_entries();

    CREATE TABLE agent_blobs (
        tenant bytea NOT NULL,
        id text NOT NULL,
        content bytea NOT NULL,
        PRIMARY KEY (tenant, id)
    );

    CREATE TABLE agent_audit (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        token bytea NOT NULL UNIQUE,
        recorded_at timestamptz NOT NULL DEFAULT now(),
        tenant bytea,
        run bytea,
        record bytea NOT NULL
    );
    -- By hash, so that no record is refused for an id that is too long for an index.
    CREATE INDEX agent_audit_by_tenant ON agent_audit (sha256(tenant), number);
    CREATE INDEX agent_audit_by_run ON agent_audit (sha256(run), number);
END
$$

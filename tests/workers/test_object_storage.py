from tests.clusters import Cluster
from tests.servers import s3_prefix
from tests.workers.jobs import assert_same, batch_predictions, outcome, table, upload


def test_a_cluster_that_shares_only_a_bucket_trains_and_scores_as_one_machine_does(embedded, tmp_path):
    frame, fields = table(45_000, numbers=100), {"shards": 2, "params": {"C": 0.01}, "validation": {"fraction": 0.2}}

    def results(server):
        dataset = upload(server, frame)
        model_id = server.train(dataset, **fields)["id"]
        return outcome(server, model_id, frame), batch_predictions(server, model_id, dataset).to_numpy(float)

    with Cluster(tmp_path, storage_url=s3_prefix()) as cluster:
        for found, expected in zip(results(cluster.with_nodes(1).api), results(embedded), strict=True):
            assert_same(found, expected)

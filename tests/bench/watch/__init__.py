"""`make bench-watch`: how fast the playbook watch reacts, beside a bare client and library-go's controller.

library-go takes part if RECONCILE_KUBE_LIBRARY_GO names a program that runs its ResourceSyncController with
no rate limit. The program reads KUBECONFIG. Its one argument is a JSON file that lists the Secrets to copy,
as [{"source": {"namespace": ..., "name": ...}, "destination": {"namespace": ..., "name": ...}}].
"""

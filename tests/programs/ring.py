"""The traffic of ring.F90, from mpi4py."""

from mpi4py import MPI

world = MPI.COMM_WORLD
world.Sendrecv(bytearray(40), (world.rank + 1) % 3, recvbuf=bytearray(40))

reverse = world.Split(0, -world.rank)
request = reverse.Send_init(bytearray(8), (reverse.rank + 1) % 3)
request.Start()
reverse.Recv(bytearray(8))
request.Wait()
request.Free()

reverse.Alltoallv(MPI.IN_PLACE, [bytearray(36), [12, 12, 12]])

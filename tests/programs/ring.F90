! On three ranks, each sends 40 bytes to the next and 8 to the one before, and 12 to each in an all-to-all.
! BINDING is 1 for mpif.h, 2 for "use mpi" and 3 for "use mpi_f08".
program ring
#if BINDING == 3
    use mpi_f08
    implicit none
    type(MPI_Comm) :: reversed
    type(MPI_Request) :: request
#else
#if BINDING == 2
    use mpi
    implicit none
#else
    implicit none
    include 'mpif.h'
#endif
    integer :: reversed, request
#endif
    integer :: rank, error, sent(10), received(10)

    sent = 0
    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    call MPI_Sendrecv(sent, 10, MPI_INTEGER, mod(rank + 1, 3), 0, received, 10, MPI_INTEGER, mod(rank + 2, 3), 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)

    call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
    call MPI_Comm_rank(reversed, rank, error)
    call MPI_Send_init(sent, 2, MPI_INTEGER, mod(rank + 1, 3), 0, reversed, request, error)
    call MPI_Start(request, error)
    call MPI_Recv(received, 2, MPI_INTEGER, mod(rank + 2, 3), 0, reversed, MPI_STATUS_IGNORE, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call MPI_Request_free(request, error)

    call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INTEGER, received, 3, MPI_INTEGER, reversed, error)
    call MPI_Finalize(error)
end program ring
